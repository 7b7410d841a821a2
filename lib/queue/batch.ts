import type { Compare, Op, Result } from '../store/store';

/** In the order that they take in a transaction, so that later ones see what earlier ones did. */
export const KINDS = ['leave', 'join', 'read'] as const;
type Kind = (typeof KINDS)[number];

/** One caller's share of a transaction. */
export interface Part {
  readonly kind: Kind;
  readonly when: readonly Compare[];
  readonly ops: readonly Op[];
  /** What it takes of etcd's limit on the operations in a transaction. */
  readonly weight: number;
  /** Whether its caller still waits for it. One that does not is dropped unsent. */
  readonly wanted: () => boolean;
  /** Its condition is a guess. Where any in its group fails, it is dropped to be made without. */
  readonly hopeful: boolean;
}

/** How a part ended. */
export type Outcome =
  /** `repeated`: an earlier attempt may have been applied as well. */
  | { is: 'applied'; revision: number; results: readonly Result[]; repeated: boolean }
  /** Its own condition did not hold at `revision`. */
  | { is: 'unmet'; revision: number; repeated: boolean }
  /** A join that may have been applied, but not after `revision`. */
  | { is: 'doubtful'; revision: number; refusal?: unknown }
  /** It was not applied and never will be, or else its lease has ended. */
  | { is: 'dropped'; refusal?: unknown };

export const DROPPED: Outcome = { is: 'dropped' };

/** A part on its way. */
export interface Job {
  readonly part: Part;
  readonly settle: (outcome: Outcome) => void;
  repeated: boolean;
  /** It was in a transaction that one part spoiled, so it gets one to itself. */
  alone: boolean;
}

export type Backlog = Record<Kind, Job[]>;

/** etcd's default `--max-txn-ops`, less one for the guard. A heavier batch has to be nested. */
export const FLAT_WEIGHT = 127;
/** A transaction costs as much as sixty parts in it, but one for all would leave etcd or us idle. */
const MAX_JOBS = 128;
export const MAX_WEIGHT = 2 * MAX_JOBS;

/** Takes from the backlog the jobs that fit one transaction: at least one, if any is wanted. */
export function takeBatch(backlog: Backlog, maxWeight: number): Job[] {
  const batch: Job[] = [];
  let total = 0;
  for (const kind of KINDS) {
    // Every member carries out a nested read, where one would do.
    const limit = kind === 'read' ? Math.min(maxWeight, FLAT_WEIGHT) : maxWeight;
    let taken = 0;
    for (const job of backlog[kind]) {
      const weight = job.alone ? Infinity : job.part.weight;
      if (batch.length > 0 && (total + weight > limit || batch.length === MAX_JOBS)) break;
      taken++;
      if (!job.part.wanted()) {
        job.settle(DROPPED);
      } else {
        batch.push(job);
        total += weight;
      }
    }
    backlog[kind].splice(0, taken);
  }
  return batch;
}

export function weightOf(batch: readonly Job[]): number {
  return batch.reduce((sum, job) => sum + job.part.weight, 0);
}

export function isJoin(job: Job): boolean {
  return job.part.kind === 'join';
}
