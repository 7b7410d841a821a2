import { FAILOVER_MS } from '../store/store';

/** Every duration that follows from a lease's TTL. */
export interface Timing {
  readonly ttlMs: number;
  /** How long the lease is trusted after a renewal was sent: the TTL, less a margin. */
  readonly validityMs: number;
  /** From one renewal to the next, and from the loss of a hold to the deletion of its entry. */
  readonly periodMs: number;
  /** A timer that is later than this shows a blocked event loop. */
  readonly lateMs: number;
  /** How long a silent member is waited for. It leaves time to reach another within the TTL. */
  readonly failoverMs: number;
  /** How long a release is waited for. It goes on in the background after that. */
  readonly releaseMs: number;
}

/** etcd raises a shorter TTL to this, with its default election timeout. */
const USUAL_MIN_TTL_MS = 2000;

export function timingOf(ttlMs: number): Timing {
  const failoverMs = Math.min(Math.max(ttlMs, USUAL_MIN_TTL_MS) / 4, FAILOVER_MS);
  return {
    ttlMs,
    validityMs: ttlMs - Math.max(ttlMs / 10, 200),
    periodMs: ttlMs / 3,
    lateMs: Math.min(ttlMs / 20, 250),
    failoverMs,
    releaseMs: failoverMs * 2.5,
  };
}
