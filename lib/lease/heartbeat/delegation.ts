import { LossDetail } from '../../errors';
import type { LeaseId } from '../../store/store';
import type { LeaseMember } from '../member';
import { allocateCells, EntryCell, LeaseCell } from './cells';
import type { Keeping, LeaseSnapshot, Standby } from './standby';

/**
 * A lease in the care of a standby, from when the event loop is found blocked until it turns. The
 * lease takes no new member meanwhile, so the standby knows all its keys and none is used again.
 */
export class Delegation {
  readonly #cell: LeaseCell;
  readonly #members: readonly LeaseMember[];
  readonly #keeping: Keeping;
  #active = true;
  #replacementTaken = false;

  /** The times of `lease` and `now` are by the client's clock. */
  constructor(
    standby: Standby,
    lease: Omit<LeaseSnapshot, 'entries' | 'memory'>,
    members: readonly LeaseMember[],
    now: number,
  ) {
    const memory = allocateCells(members.length);
    this.#cell = new LeaseCell(memory, now);
    this.#members = members;
    for (const [index, member] of members.entries()) {
      member.onDelegated(new EntryCell(memory, index, now));
    }
    const entries = members.map(({ keys, token }) => ({ keys, token }));
    this.#keeping = standby.keep({ ...lease, sentAt: lease.sentAt - now, entries, memory });
  }

  get active(): boolean {
    return this.#active;
  }

  /** Whether the standby has found that etcd no longer has the lease. */
  get gone(): boolean {
    return this.#cell.gone;
  }

  /** When the standby sent its last renewal that counted. One can still come after the `end`. */
  renewedAt(now: number): number {
    if (this.#active) this.#keeping.update?.(now - this.#cell.since);
    return this.#cell.renewedAt ?? -Infinity;
  }

  /** Gives the etcd lease that the standby has granted after an election, once. */
  takeReplacement(): { id: LeaseId; term: number } | undefined {
    const replacement = this.#replacementTaken ? undefined : this.#cell.replacement;
    if (replacement) this.#replacementTaken = true;
    return replacement;
  }

  /** What to add to the error where the lease expires all the same. */
  explainExpiry(): LossDetail | undefined {
    if (this.#cell.accepted) {
      const detail =
        'The event loop was blocked, and the heartbeat thread did not renew it either.';
      return this.#active ? new LossDetail(detail) : undefined;
    }
    const why = this.#keeping.whyNotStarted?.();
    return why === undefined ? undefined : new LossDetail(why);
  }

  /** Harmless twice. */
  end(now: number): void {
    if (!this.#active) return;
    this.#keeping.update?.(now - this.#cell.since);
    this.#active = false;
    this.#cell.mark('reclaimed');
    this.#keeping.end();
    for (const member of this.#members) member.onReclaimed();
  }
}
