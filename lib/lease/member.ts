import type { Activity, EntryActivity } from './activity';
import type { EntryCell } from './heartbeat/cells';

/** How a lease ends: its validity ran out here, or etcd no longer has it. */
export type LeaseEnd = 'expired' | 'revoked';

/** What a lease knows of the entries that it carries. */
export interface LeaseMember {
  readonly keys: readonly string[];
  /** The keys' create revision, while it is in its queues. */
  readonly token: number | undefined;
  /** Whether it holds a lock. Only a lease with such a member is delegated. */
  readonly holds: boolean;
  /** Whether the process must not end before it does. */
  readonly keepsProcessAlive: boolean;
  /** Whether anyone still wants it. A lease is renewed only for live members. */
  readonly live: boolean;
  /** Since when its creation or its deletion has been under way. Else `Infinity`. */
  readonly unresolvedSince: number;
  /** Does whatever is due, and returns when it next needs to be called. */
  onTimer(now: number): number;
  /** Says that its keys may be gone. */
  wake(): void;
  /** What there is to show of one of its keys, if anything. */
  activity(key: string, now: number): Activity | undefined;
  onRenewed(): void;
  /** The event loop is blocked. Until it turns, the member must say in `cell` how long it is wanted. */
  onDelegated(cell: EntryCell): void;
  onReclaimed(): void;
  onLeaseEnded(reason: LeaseEnd, cause?: Error): void;
}

export function activitiesOf(
  members: ReadonlyMap<string, LeaseMember>,
  now: number,
): EntryActivity[] {
  const activities: EntryActivity[] = [];
  for (const [key, member] of members) {
    const [token, activity] = [member.token, member.activity(key, now)];
    if (activity && token !== undefined) activities.push({ key, token, ...activity });
  }
  return activities;
}
