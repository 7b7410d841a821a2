import { randomUUID } from 'node:crypto';
import { Batcher } from '../batch/batcher';
import { waitAtMost, type Clock } from '../clock';
import { LockClosedError } from '../errors';
import type { LeaseContext } from '../lease/context';
import { Heartbeat } from '../lease/heartbeat/heartbeat';
import type { Lease } from '../lease/lease';
import { LeasePool } from '../lease/pool';
import { LinkedList } from '../linked-list';
import type { Deadline } from '../requests/deadline';
import type { Requester } from '../requests/requester';
import { FAILOVER_MS, type KeyRange } from '../store/store';
import { AdmissionLimits } from './admission';
import { EnqueueHistory } from './enqueue-history';
import type { Entry, EntryContext } from './entry';
import { entryKey, under, type Keys } from './keys';
import { Watches } from './watches';

/** Time to give up on one silent member and reach another. */
const REVOKE_WAIT_MS = FAILOVER_MS * 1.5;
/** Far above any slot that is used again. */
const FIRST_UNIQUE_SLOT = 1_000_000;

/** One client's side of every queue under its prefix: all that its entries share. */
export class Queues implements LeaseContext, EntryContext {
  readonly clientId = randomUUID();
  readonly clock: Clock;
  readonly heartbeat: Heartbeat;
  readonly batcher: Batcher;
  readonly watches: Watches;
  /** For those who follow a queue from outside it. */
  readonly queueWatches: Watches;
  readonly limits = new AdmissionLimits();
  readonly history = new EnqueueHistory();
  /** Of the acquisitions that are under way. */
  readonly deadlines = new LinkedList<Deadline>();
  readonly #pools = new Map<number, LeasePool<Entry>>();
  #nextUniqueSlot = FIRST_UNIQUE_SLOT;
  #accepting = true;

  constructor(
    readonly requester: Requester,
    readonly keys: Keys,
  ) {
    this.clock = requester.clock;
    this.heartbeat = new Heartbeat(requester.store);
    this.batcher = new Batcher(requester);
    this.watches = new Watches(requester, under(keys.prefix), 'deletions');
    this.queueWatches = new Watches(requester, under(keys.prefix), 'queues');
  }

  throwIfClosing(): void {
    if (!this.#accepting) throw new LockClosedError();
  }

  /** The leases that this client's entries with one TTL share. */
  pool(ttlMs: number): LeasePool<Entry> {
    let pool = this.#pools.get(ttlMs);
    if (!pool) this.#pools.set(ttlMs, (pool = new LeasePool(this, ttlMs)));
    return pool;
  }

  /** The lowest free slot. etcd steps over every deleted key until it compacts, so keys are reused. */
  freeKey(queue: KeyRange, lease: Lease<Entry>): string {
    for (let slot = 0; ; slot++) {
      const key = entryKey(queue, lease.hex, slot);
      if (!lease.members.has(key)) return key;
    }
  }

  uniqueKey(queue: KeyRange, lease: Lease<Entry>): string {
    return entryKey(queue, lease.hex, this.#nextUniqueSlot++);
  }

  /** Another cluster answers now, or this one has gone back in time. Every entry is void. */
  onClusterReplaced(cause: Error): void {
    this.watches.forgetRevisions();
    this.queueWatches.forgetRevisions();
    for (const lease of this.#leases()) if (lease.confirmValid()) lease.end('revoked', cause);
  }

  /** Rejects every waiter, now and from now on. */
  stopAccepting(): void {
    this.#accepting = false;
    for (const deadline of this.deadlines.toArray()) deadline.fail(new LockClosedError());
  }

  /** Revokes the leases, if etcd answers soon. Otherwise they lapse. */
  async close(): Promise<void> {
    const leases = this.#leases().filter((lease) => lease.confirmValid());
    for (const lease of leases) lease.end('revoked');
    await waitAtMost(this.clock, REVOKE_WAIT_MS, Promise.all(leases.map((each) => each.revoke())));
    this.watches.close();
    this.queueWatches.close();
  }

  #leases(): Lease<Entry>[] {
    return [...this.#pools.values()].flatMap((pool) => [...pool.leases]);
  }
}
