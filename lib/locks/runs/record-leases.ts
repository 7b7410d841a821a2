import type { Clock } from '../../clock';
import type { Keys } from '../../queue/keys';
import { FAILOVER_MS, type LeaseId, type Op, type Store } from '../../store/store';
import { readStopwatch } from './cluster-stopwatch';

/** A lease is this much longer than its records need, and takes new ones until that is used up. */
const SLACK = 0.01;
/** A lease is revoked this long after it should have run out, since readings are in whole seconds. */
const OVERDUE_SECONDS = 60;
const MAX_SWEPT = 8;

interface RecordLease {
  readonly id: Promise<LeaseId>;
  /** By both clocks: the monotonic one stops while a machine sleeps, and the other can be set back. */
  readonly isOpen: () => boolean;
  records: number;
}

/**
 * The leases that make records lapse. They are never renewed, and records share them. etcd starts
 * every lease afresh when its leader changes, so a long one might never run out: each has a key that
 * says when it is due, and whoever takes a new one revokes those that are overdue. That time is on
 * the cluster's stopwatch, so no client's clock can remove a record early.
 */
export class RecordLeases {
  readonly #byKeepMs = new Map<number, RecordLease>();

  constructor(
    private readonly clock: Clock,
    private readonly keys: Keys,
  ) {}

  /** A lease that will last `keepMs` from now, or none for a record that never lapses. */
  async take(store: Store, keepMs: number): Promise<LeaseId | undefined> {
    if (keepMs === Infinity) return undefined;
    for (const [key, lease] of this.#byKeepMs) {
      if (!lease.isOpen() || lease.records >= store.keysPerLease) this.forget(key);
    }
    const lease = this.#byKeepMs.get(keepMs) ?? this.#open(store, keepMs);
    lease.records++;
    return await lease.id;
  }

  forget(keepMs: number): void {
    this.#byKeepMs.delete(keepMs);
  }

  #open(store: Store, keepMs: number): RecordLease {
    const ttlSeconds = Math.ceil((keepMs * (1 + SLACK)) / 1000);
    const [now, date] = [this.clock.now(), Date.now()];
    const age = () => Math.max(this.clock.now() - now, Date.now() - date);
    const isOpen = () => age() + keepMs <= ttlSeconds * 1000;
    const lease = { id: this.#grant(store, ttlSeconds), isOpen, records: 0 };
    this.#byKeepMs.set(keepMs, lease);
    lease.id.catch(() => this.forget(keepMs));
    return lease;
  }

  async #grant(store: Store, ttlSeconds: number): Promise<LeaseId> {
    const { id } = await store.grant(ttlSeconds, FAILOVER_MS);
    const { seconds: now } = await readStopwatch(store, this.keys);
    const key = `${this.#dueKey(now + ttlSeconds + OVERDUE_SECONDS)}-${BigInt(id).toString(16)}`;
    const success: Op[] = [
      { op: 'read', key: this.#dueKey(0), end: this.#dueKey(now), limit: MAX_SWEPT },
      { op: 'put', key, value: '', lease: id },
    ];
    const { results } = await store.txn({ when: [], success, failure: [] }, FAILOVER_MS);
    const overdue = results[0]?.kvs ?? [];
    await Promise.allSettled(overdue.map(({ lease }) => store.revoke(lease, FAILOVER_MS)));
    return id;
  }

  #dueKey(seconds: number): string {
    return this.keys.internal('once-expiry', String(seconds).padStart(12, '0'));
  }
}
