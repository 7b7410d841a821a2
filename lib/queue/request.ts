import type { LockName } from '../errors';
import type { Lease } from '../lease/lease';
import type { LeasePool } from '../lease/pool';
import type { Claim } from './claim';
import type { Entry, Route } from './entry';

/** One caller's wish for a lock, and where to report on it. */
export interface Request {
  readonly name: LockName;
  /** Distinct and sorted. */
  readonly names: readonly string[];
  readonly claim: Claim;
  readonly holder: string;
  readonly leases: LeasePool;
  readonly route: Route;
  /** Zero tries once, without waiting. */
  readonly timeoutMs: number;
  readonly signal: AbortSignal | undefined;
  readonly startedAt: number;

  /** The value of an entry that joins now, on this lease. */
  label(lease: Lease): string;
  /** It has an entry in etcd, and must wait. */
  queued(token: number): void;
  /** Must make a new owner for the entry, or forget its lease, before it returns. */
  granted(entry: Entry): void;
  failed(error: unknown): void;
}
