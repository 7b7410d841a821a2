/** How a lease ends: its validity ran out here, or etcd no longer has it. */
export type LeaseEnd = 'expired' | 'revoked';

/** What a lease knows of the entries that it carries. */
export interface LeaseMember {
  /** Whether anyone still wants it. A lease is renewed only for live members. */
  readonly live: boolean;
  /** Since when its creation or its deletion has been under way. Else `Infinity`. */
  readonly unresolvedSince: number;
  /** Does whatever is due, and returns when it next needs to be called. */
  onTimer(now: number): number;
  /** Says that its keys may be gone. */
  wake(): void;
  onRenewed(): void;
  onLeaseEnded(reason: LeaseEnd, cause?: Error): void;
}
