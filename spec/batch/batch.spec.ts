import { expect } from 'chai';
import fc from 'fast-check';
import { Backlog, type Batch, type PendingOperation } from '../../lib/batch/backlog';
import type { BatchLease } from '../../lib/batch/batch-lease';
import { MAX_LIMITS } from '../../lib/batch/batch-size';
import { Guard } from '../../lib/batch/guard';
import { BACKGROUND, KINDS, readOperation, type Operation } from '../../lib/batch/operation';
import { Receipts } from '../../lib/batch/receipts';
import { toTransaction } from '../../lib/batch/transaction';
import { deleteOperation, enqueueOperation, releaseOperation } from '../../lib/queue/operations';
import type { EnqueueStrategy } from '../../lib/queue/operations';
import type { Op, Txn } from '../../lib/store/store';

const LEASE = {
  id: '1',
  guard: new Guard('guard'),
  receipts: new Receipts('receipt'),
} as BatchLease;

function operationOf(
  kind: 'release' | 'delete' | 'look' | EnqueueStrategy,
  names: number,
): Operation {
  const keys = Array.from({ length: names }, (_, index) => `key-${index}`);
  const reads = keys.map((key) => ({ op: 'read', key }) as const);
  if (kind === 'release') return releaseOperation(keys, 1);
  if (kind === 'delete') return deleteOperation(keys, 1);
  if (kind === 'look') return readOperation(reads, BACKGROUND);
  return enqueueOperation(keys, { strategy: kind, value: '', reads, caller: BACKGROUND });
}

/** Runs of like operations, as bursts of callers make them. */
const arrivals = fc
  .array(
    fc.tuple(
      fc.constantFrom('release', 'delete', 'look', 'read', 'if-free', 'optimistic'),
      fc.oneof(fc.constant(1), fc.integer({ min: 1, max: 32 })),
      fc.integer({ min: 1, max: 140 }),
    ),
    { minLength: 1, maxLength: 4 },
  )
  .map((runs) =>
    runs.flatMap(([kind, names, count]): PendingOperation[] => {
      const operation = operationOf(kind, names);
      return Array.from({ length: count }, () => ({ operation, settle() {}, alone: false }));
    }),
  );

function drain(arrived: Batch): Batch[] {
  const backlog = new Backlog();
  for (const pending of arrived) backlog.push(pending);
  const batches = [];
  while (!backlog.empty) batches.push(backlog.take(MAX_LIMITS));
  return batches;
}

const byKind = (batch: Batch) =>
  KINDS.flatMap((kind) => batch.filter(({ operation }) => operation.kind === kind));

/** The smallest `--max-txn-ops` that lets a transaction pass. */
function limitFor({ when, success, failure }: Txn): number {
  const nested = [...success, ...failure].map((op) => (op.op === 'txn' ? limitFor(op) : 0));
  return Math.max(when.length, success.length, failure.length) + Math.max(0, ...nested);
}

describe('a batch', () => {
  const check = (predicate: (backlog: Batch) => void) =>
    fc.assert(fc.property(arrivals, predicate), { seed: 1, numRuns: 300 });

  it("fits etcd's default limit on operations, whatever is in it", () => {
    check((backlog) => {
      for (const batch of drain(backlog))
        expect(limitFor(toTransaction(batch, LEASE).txn)).to.be.at.most(128);
    });
  });

  it('takes each operation once, and those of a kind in order of arrival', () => {
    check((backlog) => {
      const groups = drain(backlog).flatMap((batch) => toTransaction(batch, LEASE).groups);
      expect(byKind(groups.flatMap(({ members }) => members))).to.have.ordered.members(
        byKind(backlog),
      );
    });
  });

  it('is conditional on the guard exactly where it has a join', () => {
    check((backlog) => {
      for (const batch of drain(backlog)) {
        const { when } = toTransaction(batch, LEASE).txn;
        const joins = batch.some(({ operation }) => operation.kind === 'put');
        expect(when.some(({ key }) => key === 'guard')).to.equal(joins);
      }
    });
  });

  it('nests no read, which every member would have to carry out', () => {
    check((backlog) => {
      for (const batch of drain(backlog)) {
        const top = new Set<Op>(toTransaction(batch, LEASE).txn.success);
        const reads = batch.flatMap(({ operation }) =>
          operation.kind === 'read' ? operation.ops('1') : [],
        );
        expect(reads.every((read) => top.has(read))).to.equal(true);
      }
    });
  });
});
