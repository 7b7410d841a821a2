import type { LockName } from '../errors';
import type { Mode } from './mode';

/** What a caller asks of a lock's queues. */
export interface AcquireRequest {
  readonly name: LockName;
  /** Distinct and sorted. */
  readonly names: readonly string[];
  readonly mode: Mode;
  readonly holder: string;
  /** What a candidate in an election announces. */
  readonly value?: string | undefined;
  readonly ttlMs: number;
  /** Whether it waits for a lock that is held. If not, it is refused with `LockHeldError`. */
  readonly waits: boolean;
  /** Bounds the whole acquisition. */
  readonly timeoutMs: number | undefined;
  readonly signal: AbortSignal | undefined;
  /** Its keys will outlive the entry, on a detached lease, so they must never be used again. */
  readonly detachable?: boolean;
  /** It has an entry in etcd, and must wait. */
  readonly onQueued?: (token: number) => void;
}
