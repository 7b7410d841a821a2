import type { BatchLease } from '../batch/batch-lease';
import { BACKGROUND } from '../batch/operation';
import { StoreError, type GrantedLease, type LeaseId, type Store } from '../store/store';
import type { LeaseContext } from './context';
import { moveIfUnchanged } from './operations';
import { renewCurrent, type LeaseIds, type Renewal } from './renewal';

/**
 * The etcd lease that carries a `Lease`'s keys, which is replaced after each election. A leader that
 * was frozen can wake and revoke the leases that have run out by its own old records, although they
 * were renewed with its successor. It knows of no lease that was granted since, so the keys move to one.
 */
export class EtcdLease {
  #current: GrantedLease;
  /** The lease that is being replaced. It is renewed too, until no key is left on it. */
  #previous: LeaseId | undefined;
  #replacing = false;
  /** How many renewals have been sent. */
  #renewals = 0;

  constructor(
    private readonly context: LeaseContext,
    granted: GrantedLease,
  ) {
    this.#current = granted;
  }

  /** The lease for new keys. */
  get id(): LeaseId {
    return this.#current.id;
  }

  get ids(): LeaseIds {
    return this.#previous ? [this.id, this.#previous] : [this.id];
  }

  /** The Raft term in which the lease for new keys was granted. */
  get term(): number {
    return this.#current.term;
  }

  /** See {@link renewCurrent}. */
  async renew(store: Store, failoverMs: number, onPreviousGone: () => void): Promise<Renewal> {
    const { id } = this;
    this.#renewals++;
    const renewal = await renewCurrent(store, this.ids, failoverMs, () => {
      if (this.id === id) this.#previous = undefined;
      onPreviousGone();
    });
    if (renewal.is === 'gone' && this.id !== id) {
      throw new StoreError('unanswered', 'the lease was replaced during a renewal');
    }
    return renewal;
  }

  onRenewedByStandby(): void {
    this.#renewals++;
  }

  /** Takes over a replacement that a standby has begun. The next renewal finishes it. */
  adopt(next: { id: LeaseId; term: number }): void {
    this.#renewals++;
    [this.#previous, this.#current] = [this.id, { ...this.#current, ...next }];
  }

  /**
   * Called after each renewal, so that a replacement that failed is taken up again. Resolves to the
   * lease that was replaced, if one was.
   */
  async replaceIfOlderThan(
    term: number,
    lease: BatchLease & { readonly delegated: boolean },
    onReplaced: () => void,
    keys: () => Iterable<string>,
  ): Promise<LeaseId | undefined> {
    if (this.#replacing || (term <= this.#current.term && !this.#previous)) return undefined;
    const { requester } = this.context;
    const valid = () => lease.confirmValid();
    this.#replacing = true;
    try {
      if (!this.#previous) {
        const { ttlSeconds } = this.#current;
        let renewals = 0;
        const next = await requester.retryWhile((store) => {
          renewals = this.#renewals;
          return store.grant(ttlSeconds, lease.failoverMs);
        }, valid);
        // A renewal that was sent after the grant, and without it, would vouch for it too long.
        if (!valid() || this.#renewals > renewals) return undefined;
        // A standby that is at work would not renew it, and one may have begun a replacement too.
        if (lease.delegated || this.ids.length > 1) return undefined;
        [this.#previous, this.#current] = [this.id, next];
        onReplaced();
      }
      const previous = this.#previous;
      // From here on, no put that names the previous lease can apply.
      await requester.retryWhile((store) => lease.guard.write(store, lease), valid);
      await Promise.all([
        requester.retryWhile((store) => lease.guard.seal(store, previous, lease.failoverMs), valid),
        ...Array.from(keys(), (key) => this.#move(key, previous, lease)),
      ]);
      // It is left to lapse, since the receipt of a release may still be needed from it.
      if (this.#previous === previous) this.#previous = undefined;
      return previous;
    } finally {
      this.#replacing = false;
    }
  }

  /** Resolves once the key is not on the previous lease. It keeps its create revision, the token. */
  async #move(key: string, previous: LeaseId, lease: BatchLease): Promise<void> {
    const { batcher } = this.context;
    while (lease.confirmValid()) {
      const snapshot = await batcher.read([{ op: 'read', key }], BACKGROUND, lease);
      const found = snapshot?.found[0]?.[0];
      if (found?.lease !== previous) return;
      const outcome = await batcher.submit(moveIfUnchanged(found), lease);
      if (outcome.is === 'applied') return;
      if ('refusal' in outcome && outcome.refusal) throw outcome.refusal as Error;
    }
  }
}
