import type { Compare, LeaseId, Op, Result, Store, Txn } from '../store/store';

/**
 * The key by which a client fences its own requests. A put that got no answer can still be applied
 * at any time, and on a shared lease its entry would block the lock for as long as this process
 * lives. Every put is conditional on the guard's revision, so none that was sent before the guard is
 * written can apply afterwards.
 */
export class Guard {
  /** The key's mod revision, as last seen. It starts out absent. */
  #revision = 0;
  #sealed = false;

  constructor(readonly key: string) {}

  /** A transaction that applies only while the guard is as last seen, and else reads it. */
  protect(when: readonly Compare[], success: readonly Op[]): Txn {
    const { key } = this;
    // The range takes in the keys of `seal`, which must stop only what was sent before them.
    const end = this.#revision === 0 && !this.#sealed ? `${key}0` : undefined;
    return {
      when: [...when, { key, end, revision: 'mod', is: '=', value: this.#revision }],
      success,
      failure: [{ op: 'read', key }],
    };
  }

  /** Whether the guard is why a protected transaction failed. If so, notes its new revision. */
  checkRejection(txn: Txn, result: Result): boolean {
    if (result.succeeded || txn.failure.length === 0) return false;
    const revision = result.results[0]?.kvs[0]?.modRevision ?? 0;
    if (revision === txn.when.at(-1)?.value) return false;
    this.#revision = revision;
    return true;
  }

  /**
   * Leaves a key on a lease from which the guard has moved. That lease can outlast its replacement,
   * and with the guard gone, a put that was sent before the guard first existed would apply again.
   */
  async seal(store: Store, lease: LeaseId, failoverMs: number): Promise<void> {
    this.#sealed = true;
    const key = `${this.key}/${BigInt(lease).toString(16)}`;
    await store.txn(
      { when: [], success: [{ op: 'put', key, value: '', lease }], failure: [] },
      failoverMs,
    );
  }

  /** Resolves to a revision after which no put that was sent before this call can apply. */
  async write(
    store: Store,
    lease: { readonly id: LeaseId; readonly failoverMs: number },
  ): Promise<number> {
    for (;;) {
      const txn = this.protect([], [{ op: 'put', key: this.key, value: '', lease: lease.id }]);
      const result = await store.txn(txn, lease.failoverMs);
      if (!this.checkRejection(txn, result)) return (this.#revision = result.revision);
    }
  }
}
