import { failedAs } from '../store/store';
import { Lease, type LeaseContext } from './lease';
import { timingOf } from './timing';

/** Told that a lease was granted, or why none can be. */
export type GrantListener = (error?: unknown) => void;

/** The leases of one TTL. Entries share them, so that one keepalive serves many. */
export class LeasePool {
  readonly leases = new Set<Lease>();
  readonly #context: LeaseContext;
  readonly #ttlMs: number;
  readonly #listeners = new Set<GrantListener>();
  #current: Lease | undefined;
  #granting: Promise<void> | undefined;

  constructor(context: LeaseContext, ttlMs: number) {
    this.#context = context;
    this.#ttlMs = ttlMs;
  }

  /** A lease that can take `keys` more keys right now. */
  find(keys: number, now: number): Lease | undefined {
    const most = this.#context.link.store.keysPerLease - keys;
    const fits = (lease: Lease) => lease.tenants.size <= most && lease.admits(now);
    if (this.#current && fits(this.#current)) return this.#current;
    // The caller who asked for the next lease has just been through these.
    if (this.#granting) return undefined;
    for (const lease of this.leases) {
      if (fits(lease)) return (this.#current = lease);
      if (lease.tenants.size === 0 && !lease.valid(now)) this.leases.delete(lease);
    }
    return undefined;
  }

  /** Calls back when the grant that is under way has ended, if there is one. */
  afterGrant(callback: () => void): void {
    void this.#granting?.then(callback);
  }

  /** Asks for one more lease on behalf of all who listen, and returns how to stop listening. */
  request(listener: GrantListener): () => void {
    this.#listeners.add(listener);
    this.#granting ??= this.#grant();
    return () => this.#listeners.delete(listener);
  }

  async #grant(): Promise<void> {
    const { link } = this.#context;
    let failure: unknown;
    try {
      await link.retryWhile(
        async (store) => {
          const sentAt = link.clock.now();
          const { callTimeoutMs } = timingOf(this.#ttlMs);
          const { id, ttlSeconds } = await store.grant(this.#ttlMs / 1000, callTimeoutMs);
          this.leases.add(new Lease(this.#context, id, timingOf(ttlSeconds * 1000), sentAt));
        },
        () => this.#listeners.size > 0,
      );
    } catch (error) {
      // Those who came after the last caller gave up ask again.
      if (!failedAs(error, 'unanswered')) failure = error;
    }
    this.#granting = undefined;
    const listeners = [...this.#listeners];
    this.#listeners.clear();
    for (const listener of listeners) listener(failure);
  }
}
