// What an entry sends to etcd.
import { BACKGROUND, type Operation, type OperationCaller } from '../batch/operation';
import { absent, createdAt, createdNoLaterThan } from '../store/compares';
import type { LeaseId, Op, Read, Result } from '../store/store';
import type { QueueView } from './reads';

/**
 * - `read`: reads the queues and then joins them. On a free lock the reply holds no entry at all.
 * - `if-free`: joins only where every queue is empty, and else reads them. So a try that fails is in
 *   no one's way.
 * - `optimistic`: joins only where every queue is empty, and reads nothing. It costs etcd the least,
 *   but where it fails, the operations that shared its transaction are sent again.
 */
export type EnqueueStrategy = 'read' | 'if-free' | 'optimistic';

export interface EnqueueRequest {
  readonly strategy: EnqueueStrategy;
  readonly caller: OperationCaller;
  /** The entry's value. */
  readonly value: string;
  /** One for each key's queue. */
  readonly reads: readonly Read[];
}

export function enqueueOperation(keys: readonly string[], request: EnqueueRequest): Operation {
  const { strategy, caller, value, reads } = request;
  const optimistic = strategy === 'optimistic';
  const ops = (lease: LeaseId | undefined): Op[] => {
    const puts = keys.map((key): Op => ({ op: 'put', key, value, lease }));
    if (strategy !== 'if-free') return optimistic ? puts : [...reads, ...puts];
    return [{ op: 'txn', when: reads.map(absent), success: puts, failure: reads }];
  };
  // A key that is there already would keep its old create revision, which is not our token.
  const when = optimistic ? reads.map(absent) : keys.map((key) => absent({ key }));
  return { kind: 'put', caller, when, ops, weight: (optimistic ? 1 : 2) * keys.length, optimistic };
}

const NOTHING_AHEAD = { joined: true, ahead: [] };

/** Whether an {@link enqueueOperation} that was applied put its keys, and what it found ahead. */
export function enqueueResult(
  { strategy, reads }: EnqueueRequest,
  results: readonly Result[],
): { joined: boolean; ahead: QueueView } {
  const viewOf = (of: readonly Result[]) => of.map(({ kvs }) => kvs);
  if (strategy === 'read') return { joined: true, ahead: viewOf(results.slice(0, reads.length)) };
  const [attempt] = results;
  if (strategy === 'optimistic' || attempt?.succeeded) return NOTHING_AHEAD;
  return { joined: false, ahead: viewOf(attempt?.results ?? []) };
}

function deletion(kind: 'release' | 'delete', when: Operation['when']): Operation {
  const ops = () => when.map(({ key }): Op => ({ op: 'delete', key }));
  return { kind, caller: BACKGROUND, when, ops, weight: when.length, optimistic: false };
}

/** Deletes the keys of a hold, only if all of them are still there. */
export function releaseOperation(keys: readonly string[], token: number): Operation {
  return deletion(
    'release',
    keys.map((key) => createdAt(key, token)),
  );
}

/** Keys are used again, so a late request must spare any that was created after `revision`. */
export function deleteOperation(keys: readonly string[], revision: number): Operation {
  return deletion(
    'delete',
    keys.map((key) => createdNoLaterThan(key, revision)),
  );
}
