import { LockClosedError } from '../errors';
import { revokeWithin, type Lease, type LeaseContext } from '../lease/lease';
import { LeasePool } from '../lease/pool';
import type { Requester } from '../requests/requester';
import { FAILOVER_MS, type LeaseId, type KeyRange } from '../store/store';
import { Admission } from './admission';
import { Batcher } from './batcher';
import { Entry, type Owner, type Route } from './entry';
import { entryKey, under, type Keys } from './keys';
import { Patience } from './patience';
import type { Request } from './request';
import { Waiter } from './waiter';
import { Watches } from './watches';

/** Time to give up on one silent member and reach another. */
const REVOKE_WAIT_MS = FAILOVER_MS * 1.5;

/** One client's side of every queue under its prefix. */
export class Queues implements LeaseContext, Route {
  readonly admission = new Admission();
  readonly batcher: Batcher;
  readonly watches: Watches;
  /** How many joins in a row have found their queues empty. */
  freeStreak = 0;
  readonly #pools = new Map<number, LeasePool>();
  #accepting = true;

  constructor(
    readonly link: Requester,
    readonly keys: Keys,
  ) {
    this.batcher = new Batcher(link);
    this.watches = new Watches(link, under(keys.prefix));
  }

  request(request: Request): void {
    if (this.#accepting) void new Waiter(this, request).run();
    else request.failed(new LockClosedError());
  }

  /** The leases that this client's entries with one TTL share. */
  pool(ttlMs: number): LeasePool {
    let pool = this.#pools.get(ttlMs);
    if (!pool) this.#pools.set(ttlMs, (pool = new LeasePool(this, ttlMs)));
    return pool;
  }

  /** The lowest free slot. etcd steps over every deleted key until it compacts, so keys are reused. */
  freeKey(queue: KeyRange, lease: Lease): string {
    for (let slot = 0; ; slot++) {
      const key = entryKey(queue, lease.hex, slot);
      if (!lease.tenants.has(key)) return key;
    }
  }

  guardKey(lease: LeaseId): string {
    return this.keys.internal('guard', BigInt(lease).toString(16));
  }

  removeStray(lease: Lease, key: string, revision: number): void {
    void new Entry(this, lease, [key], undefined, this.link.clock.now()).purge(revision);
  }

  /** Rejects every waiter, now and from now on. */
  stopAccepting(): void {
    this.#accepting = false;
    for (const caller of this.link.callers()) {
      if (caller instanceof Patience) caller.fail(new LockClosedError());
    }
  }

  /** Every hold, and every waiter that has an entry. */
  owners(): Owner[] {
    const tenants = new Set(this.#leases().flatMap((lease) => [...lease.tenants.values()]));
    return [...tenants].flatMap((tenant) => (tenant instanceof Entry && tenant.owner) || []);
  }

  /** Tells every hold that is left that the client is closing. */
  loseHolds(): void {
    for (const owner of this.owners()) owner.lose('closed');
  }

  /** Revokes the leases, if etcd answers soon. Otherwise they lapse. */
  async close(): Promise<void> {
    const leases = this.#leases().filter((lease) => lease.valid());
    for (const lease of leases) lease.end('revoked');
    this.watches.close();
    await revokeWithin(this.link.clock, REVOKE_WAIT_MS, leases);
  }

  #leases(): Lease[] {
    return [...this.#pools.values()].flatMap((pool) => [...pool.leases]);
  }
}
