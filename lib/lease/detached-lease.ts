import type { Requester } from '../requests/requester';
import { unchanged } from '../store/compares';
import {
  FAILOVER_MS,
  type Compare,
  type GrantedLease,
  type KeyValue,
  type LeaseId,
} from '../store/store';
import { renew, type Renewal } from './renewal';
import { revoke } from './revocation';

/**
 * A lease with a single entry, which no client renews by itself. Whoever holds the lock asks for each
 * renewal, through any client, so all that is known of it is in etcd. Its calls are users' calls.
 */
export class DetachedLease {
  constructor(
    private readonly requester: Requester,
    readonly id: LeaseId,
  ) {}

  static async grant(
    requester: Requester,
    seconds: number,
  ): Promise<{ lease: DetachedLease; granted: GrantedLease }> {
    const granted = await requester.call((store, failoverMs) => store.grant(seconds, failoverMs));
    return { lease: new DetachedLease(requester, granted.id), granted };
  }

  /**
   * Puts `key` on this lease if `when` holds, and resolves to its create revision. A key that exists
   * keeps the one that it has. Resolves to undefined where the key is not on this lease.
   */
  async attach(
    key: string,
    value: string,
    when: Compare,
    signal?: AbortSignal,
  ): Promise<number | undefined> {
    const read = { op: 'read', key } as const;
    const put = { op: 'put', key, value, lease: this.id } as const;
    const { results } = await this.requester.call(
      (store, failoverMs) =>
        store.txn({ when: [when], success: [put, read], failure: [read] }, failoverMs),
      signal,
    );
    // Where the condition failed, an attempt whose reply was lost may have put it.
    const stored = results.at(-1)?.kvs[0];
    return stored?.lease === this.id ? stored.createRevision : undefined;
  }

  /** Counts only while its entry is still as it was read. */
  renew(entry: KeyValue): Promise<Renewal> {
    return this.requester.call((store, failoverMs) =>
      renew(store, [this.id], failoverMs, [unchanged(entry)]),
    );
  }

  async remainingSeconds(): Promise<number> {
    const state = await this.requester.call((store, failoverMs) =>
      store.describe(this.id, failoverMs),
    );
    // During an election, etcd can say that a lease has centuries left.
    return state ? Math.min(state.remainingSeconds, state.ttlSeconds) : 0;
  }

  revoke(): Promise<void> {
    return this.requester.call((store, failoverMs) => store.revoke(this.id, failoverMs));
  }

  /** Revokes it in the background, which also shuts out any put that is still on its way. */
  discard(): Promise<void> {
    return revoke(this.requester, [this.id], FAILOVER_MS);
  }
}
