import type { ActivityPlace } from '../activity';
import type { LeaseIds } from '../renewal';

/** A lease as it was when it was delegated. Its times are in milliseconds since then. */
export interface LeaseSnapshot {
  readonly ids: LeaseIds;
  /** The Raft term in which the current etcd lease was granted. */
  readonly term: number;
  readonly ttlMs: number;
  /** When its last renewal was sent. */
  readonly sentAt: number;
  readonly activity: ActivityPlace;
  /** In the order of their cells. An entry has no token while it joins or leaves. */
  readonly entries: readonly {
    readonly keys: readonly string[];
    readonly token: number | undefined;
  }[];
  /** The cells of the lease and of its entries. */
  readonly memory: Int32Array;
}

/** What renews a client's leases while the event loop is blocked. */
export interface Standby {
  /** Starts to keep the lease. Never throws. */
  keep(snapshot: LeaseSnapshot): Keeping;
}

/** A standby's work on one lease. */
export interface Keeping {
  /** For a standby without a thread: brings the cells up to date before they are read. */
  update?(elapsedMs: number): void;
  /** Says why the standby may never have got the lease, as a sentence. */
  whyNotStarted?(): string;
  /** Called when the event loop has turned. */
  end(): void;
}
