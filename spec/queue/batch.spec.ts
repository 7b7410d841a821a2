import { expect } from 'chai';
import fc from 'fast-check';
import type { Lease } from '../../lib/lease/lease';
import {
  KINDS,
  MAX_WEIGHT,
  takeBatch,
  type Backlog,
  type Job,
  type Part,
} from '../../lib/queue/batch';
import { joinPart, leavePart, readPart, type Manner } from '../../lib/queue/parts';
import { groupsOf, toTxn } from '../../lib/queue/transaction';
import type { Op, Txn } from '../../lib/store/store';

const LEASE = { id: '1', guardKey: 'guard', guardRevision: 0 } as Lease;
const wanted = () => true;

function partOf(kind: 'leave' | 'look' | Manner, names: number): Part {
  const keys = Array.from({ length: names }, (_, index) => `key-${index}`);
  const reads = keys.map((key) => ({ op: 'read', key }) as const);
  if (kind === 'leave') return leavePart(keys, 1);
  if (kind === 'look') return readPart(reads, wanted);
  return joinPart(keys, '1', { manner: kind, label: '', reads }, wanted);
}

/** Runs of like parts, as bursts of callers make them. */
const backlogs = fc
  .array(
    fc.tuple(
      fc.constantFrom('leave', 'look', 'read', 'if-free', 'hopeful'),
      fc.oneof(fc.constant(1), fc.integer({ min: 1, max: 32 })),
      fc.integer({ min: 1, max: 140 }),
    ),
    { minLength: 1, maxLength: 4 },
  )
  .map((runs) => {
    const backlog: Backlog = { leave: [], join: [], read: [] };
    for (const [kind, names, count] of runs) {
      const part = partOf(kind, names);
      for (let made = 0; made < count; made++) {
        backlog[part.kind].push({ part, settle() {}, repeated: false, alone: false });
      }
    }
    return backlog;
  });

function drain(backlog: Backlog): Job[][] {
  const batches = [];
  while (KINDS.some((kind) => backlog[kind].length > 0))
    batches.push(takeBatch(backlog, MAX_WEIGHT));
  return batches;
}

/** The smallest `--max-txn-ops` that lets a transaction pass. */
function limitFor({ when, success, failure }: Txn): number {
  const nested = [...success, ...failure].map((op) => (op.op === 'txn' ? limitFor(op) : 0));
  return Math.max(when.length, success.length, failure.length) + Math.max(0, ...nested);
}

describe('a batch', () => {
  const check = (predicate: (backlog: Backlog) => void) =>
    fc.assert(fc.property(backlogs, predicate), { seed: 1, numRuns: 300 });

  it("fits etcd's default limit on operations, whatever is in it", () => {
    check((backlog) => {
      for (const batch of drain(backlog))
        expect(limitFor(toTxn(groupsOf(batch), LEASE))).to.be.at.most(128);
    });
  });

  it('takes each job once, and those of a kind in order of arrival', () => {
    check((backlog) => {
      const before = KINDS.map((kind) => [...backlog[kind]]);
      const sent = drain(backlog).flatMap(groupsOf).flat();
      const after = KINDS.map((kind) => sent.filter(({ part }) => part.kind === kind));
      expect(after.flat()).to.have.ordered.members(before.flat());
    });
  });

  it('is conditional on the guard exactly where it has a join', () => {
    check((backlog) => {
      for (const batch of drain(backlog)) {
        const { when } = toTxn(groupsOf(batch), LEASE);
        const joins = batch.some(({ part }) => part.kind === 'join');
        expect(when.some(({ key }) => key === 'guard')).to.equal(joins);
      }
    });
  });

  it('nests no read, which every member would have to carry out', () => {
    check((backlog) => {
      for (const batch of drain(backlog)) {
        const top = new Set<Op>(toTxn(groupsOf(batch), LEASE).success);
        const reads = batch.flatMap(({ part }) => (part.kind === 'read' ? part.ops : []));
        expect(reads.every((read) => top.has(read))).to.equal(true);
      }
    });
  });
});
