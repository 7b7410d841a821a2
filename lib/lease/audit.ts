import type { BatchLease } from '../batch/batch-lease';
import { BACKGROUND } from '../batch/operation';
import type { LeaseId } from '../store/store';
import type { LeaseContext } from './context';
import { deleteIfUnchanged } from './operations';
import type { LeaseMember } from './member';

/** The keys that a renewal checks, on average. A fuller lease is checked less often. */
const KEYS_PER_RENEWAL = 64;

/**
 * Compares etcd's list of a lease's keys with the client's own. That finds a removal that no watch
 * reported, and a key that a replayed request left behind.
 */
export class Audit {
  #budget = 0;

  constructor(
    private readonly context: LeaseContext,
    private readonly lease: BatchLease,
    private readonly members: ReadonlyMap<string, LeaseMember>,
    private readonly activityKey: string,
  ) {}

  /** Called after each renewal. */
  async runIfDue(): Promise<void> {
    const { lease, members } = this;
    this.#budget += KEYS_PER_RENEWAL;
    if (this.#budget < members.size) return;
    this.#budget = 0;
    const state = await this.context.requester.store.describe(lease.id, lease.failoverMs);
    if (!lease.confirmValid()) return;
    const keys = new Set(state?.keys);
    for (const [key, member] of members) if (!keys.delete(key)) member.wake();
    await this.#removeStrays(keys, lease.id);
  }

  /** Called once every member has moved off a lease, which is left to lapse. */
  async clearReplaced(id: LeaseId): Promise<void> {
    const state = await this.context.requester.store.describe(id, this.lease.failoverMs);
    await this.#removeStrays(state?.keys ?? [], id);
  }

  async #removeStrays(keys: Iterable<string>, id: LeaseId): Promise<void> {
    const { guard, receipts } = this.lease;
    const strays = [...keys].filter(
      (key) =>
        !key.startsWith(guard.key) &&
        key !== this.activityKey &&
        !key.startsWith(receipts.keyPrefix),
    );
    await Promise.all(strays.map((key) => this.#removeStray(key, id)));
  }

  /** The list may be out of date, so the key is read, and deleted only as it was then. */
  async #removeStray(key: string, id: LeaseId): Promise<void> {
    const { lease } = this;
    const { batcher } = this.context;
    const snapshot = await batcher.read([{ op: 'read', key }], BACKGROUND, lease);
    const stray = snapshot?.found[0]?.[0];
    if (stray?.lease !== id || this.members.has(key)) return;
    await batcher.submit(deleteIfUnchanged(stray), lease);
  }
}
