import type { Store, Txn } from '../store/store';
import type { Lease } from './lease';

/** The keys that a renewal checks, on average. A fuller lease is checked less often. */
const AUDITED_KEYS_PER_RENEWAL = 64;

/** Changes nothing, but being nested goes through etcd's log, and so takes a majority. */
export const PROOF_OF_MAJORITY: Txn = {
  when: [],
  success: [{ op: 'txn', when: [], success: [], failure: [] }],
  failure: [],
};

/** The calls that renew one lease, and the check that etcd's list of its keys matches ours. */
export class Renewal {
  readonly #lease: Lease;
  #auditBudget = 0;

  constructor(lease: Lease) {
    this.#lease = lease;
  }

  /** Resolves to when the keepalive that counted was sent, or to undefined where none did. */
  run(): Promise<number | undefined> {
    const lease = this.#lease;
    const { link } = lease.context;
    return link
      .retryWhile(
        (store) => this.#attempt(store),
        () => lease.valid() && lease.worthRenewing(link.clock.now()),
      )
      .catch(() => undefined);
  }

  async #attempt(store: Store): Promise<number | undefined> {
    const lease = this.#lease;
    const sentAt = lease.context.link.clock.now();
    if (!(await store.keepAlive(lease.id, lease.timing.callTimeoutMs))) {
      if (lease.valid()) lease.end('revoked');
      return undefined;
    }
    // A leader that is cut off from the others still acknowledges keepalives.
    const { revision } = await store.txn(PROOF_OF_MAJORITY, lease.timing.callTimeoutMs);
    this.#auditBudget += AUDITED_KEYS_PER_RENEWAL;
    if (this.#auditBudget >= lease.tenants.size)
      this.#audit(store, revision).catch(() => undefined);
    return sentAt;
  }

  /** Finds a removal that no watch reported, and a key that a replayed request left behind. */
  async #audit(store: Store, revision: number): Promise<void> {
    const lease = this.#lease;
    this.#auditBudget = 0;
    const state = await store.describe(lease.id, lease.timing.callTimeoutMs);
    if (!lease.valid()) return;
    const keys = new Set(state?.keys);
    keys.delete(lease.guardKey);
    for (const [key, tenant] of lease.tenants) if (!keys.delete(key)) tenant.nudge();
    for (const key of keys) lease.context.removeStray(lease, key, revision);
  }
}
