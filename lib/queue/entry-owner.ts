import type { Activity } from '../lease/activity';
import type { LeaseEnd } from '../lease/member';

/** Whom an entry serves: first a waiter, then a hold. */
export interface EntryOwner {
  /** Unless this is false, the process does not end while the entry lasts. */
  readonly keepsProcessAlive?: boolean;
  /** What there is to show of the key with this index, if anything. */
  activity?(now: number, index: number): Activity | undefined;
  /** Does whatever is due, and returns when it next needs to be called. */
  onTimer(now: number): number;
  /** Says that a key which the entry watches may have been deleted. */
  wake(): void;
  /** Only a hold has this. It says in the entry's cell how long the entry is to be kept. */
  updateCell?(): void;
  onRenewed?(): void;
  onLeaseEnded(reason: LeaseEnd, cause?: Error): void;
}
