import type { LeaseId, Compare, Op, Read, Result, KeyValue, KeyRange } from '../store/store';
import type { Part } from './batch';

/** The rows of each read. */
export type View = readonly (readonly KeyValue[])[];

export const viewOf = (results: readonly Result[]): View => results.map(({ rows }) => rows);

/** A queue's entries, nearest the back first. */
export function readBack(queue: KeyRange, limit?: number, createdBy?: number): Read {
  return {
    op: 'read',
    key: queue.key,
    end: queue.end,
    order: 'newest',
    limit,
    maxCreateRevision: createdBy,
  };
}

/** The entry at the front of a queue. */
export function readFront(queue: KeyRange): Read {
  return { op: 'read', key: queue.key, end: queue.end, order: 'oldest', limit: 1 };
}

function absent({ key, end }: KeyRange): Compare {
  return { key, end, revision: 'create', is: '=', value: 0 };
}

/**
 * - `read`: reads the queues and then joins them. On a free lock the reply holds no entry at all.
 * - `if-free`: joins only where every queue is empty, so that a failed try is in no one's way, and
 *   else reads them.
 * - `hopeful`: joins only where every queue is empty, and reads nothing. It costs etcd the least,
 *   but one that fails takes its neighbours in the transaction with it.
 */
export type Manner = 'read' | 'if-free' | 'hopeful';

export interface Join {
  readonly manner: Manner;
  readonly label: string;
  /** One for each key's queue. */
  readonly reads: readonly Read[];
}

const always = () => true;

export function joinPart(
  keys: readonly string[],
  lease: LeaseId,
  { manner, label, reads }: Join,
  wanted: () => boolean,
): Part {
  const puts = keys.map((key): Op => ({ op: 'put', key, value: label, lease }));
  if (manner === 'hopeful') {
    const when = reads.map(absent);
    return { kind: 'join', when, ops: puts, weight: keys.length, wanted, hopeful: true };
  }
  const ops: Op[] =
    manner === 'if-free'
      ? [{ op: 'txn', when: reads.map(absent), success: puts, failure: reads }]
      : [...reads, ...puts];
  // A key that is there already would keep its old create revision, which is not our token.
  const when = keys.map((key) => absent({ key }));
  return { kind: 'join', when, ops, weight: 2 * keys.length, wanted, hopeful: false };
}

/** Keys are used again, so a late request must spare any that was created after the token. */
export function leavePart(keys: readonly string[], token: number): Part {
  return {
    kind: 'leave',
    when: keys.map((key) => ({
      key,
      end: undefined, // The same shape as a join's compare, for the encoder's sake.
      revision: 'create',
      is: '<',
      value: token + 1,
    })),
    ops: keys.map((key): Op => ({ op: 'delete', key })),
    weight: keys.length,
    wanted: always,
    hopeful: false,
  };
}

export function readPart(ops: readonly Read[], wanted: () => boolean): Part {
  return { kind: 'read', when: [], ops, weight: ops.length, wanted, hopeful: false };
}
