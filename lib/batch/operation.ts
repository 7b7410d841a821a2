import type { Compare, LeaseId, Op, Read, Result } from '../store/store';
import type { Receipt } from './receipts';

/**
 * - `release`: deletes keys that must still exist. Where its reply is lost it is not repeated, and a
 *   receipt tells whether it was applied.
 * - `delete`: is safe to repeat, and is repeated until it is answered.
 * - `put`: writes keys on the lease. It is never repeated, and the guard shuts out a late copy.
 * - `read`: is repeated until it is answered.
 *
 * This is their order in a transaction, so that later ones see what earlier ones did.
 */
export const KINDS = ['release', 'delete', 'put', 'read'] as const;
export type OperationKind = (typeof KINDS)[number];

/** The caller of an operation. A `Deadline` is one. */
export interface OperationCaller {
  /** Whether it still waits for the outcome. If not, the operation is dropped unsent. */
  readonly running: boolean;
  /** Its operation went unanswered, although etcd has answered something else since. */
  attemptFailed?(problem: string): void;
}

/** For an operation that must be carried out whether or not anyone waits for it. */
export const BACKGROUND: OperationCaller = { running: true };

/** One caller's share of a transaction. */
export interface Operation {
  readonly kind: OperationKind;
  readonly caller: OperationCaller;
  readonly when: readonly Compare[];
  /** Called for each attempt, since the lease's id can change between two. */
  ops(lease: LeaseId | undefined): readonly Op[];
  /** What it takes of etcd's limit on the operations in a transaction. `Infinity` sends it alone. */
  readonly weight: number;
  /** Its condition is a guess. Where its group fails, it is dropped without finding out why. */
  readonly optimistic: boolean;
}

/** How an operation ended. */
export type Outcome =
  | { is: 'applied'; revision: number; results: readonly Result[] }
  /** Its own condition did not hold at `revision`. */
  | { is: 'unmet'; revision: number }
  /** A put that may have been applied, but not after `revision`. */
  | { is: 'indeterminate'; revision: number; refusal?: unknown }
  /** A release that may have been applied, or may be yet. If so, it has written this receipt. */
  | { is: 'unconfirmed'; receipt: Receipt | undefined }
  /** It was not applied and never will be, or else its lease has ended. */
  | { is: 'dropped'; refusal?: unknown };

export const DROPPED: Outcome = { is: 'dropped' };

/** A read with a higher limit gets a transaction to itself, so that no other waits for its reply. */
const MAX_SHARED_LIMIT = 2048;

export function readOperation(reads: readonly Read[], caller: OperationCaller): Operation {
  const large = reads.some(({ limit = 0 }) => limit > MAX_SHARED_LIMIT);
  const weight = large ? Infinity : reads.length;
  return { kind: 'read', caller, when: [], ops: () => reads, weight, optimistic: false };
}
