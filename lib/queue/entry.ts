import type { Lease } from '../lease/lease';
import type { Eviction, Tenant } from '../lease/tenant';
import type { Read } from '../store/store';
import type { Outcome } from './batch';
import type { Batcher } from './batcher';
import { joinPart, leavePart, viewOf, type Join, type View } from './parts';
import type { Listener, Watches } from './watches';

/** Whom an entry serves: first a waiter, then a hold. */
export interface Owner {
  /** Does whatever is due, and returns when it next needs to be called. */
  tend(now: number): number;
  /** Says that the queue may have changed for it. */
  nudge(): void;
  /** Says that its join went unanswered, and that etcd has answered since. */
  doubted?(): void;
  renewed?(): void;
  lose(reason: Eviction | 'closed'): void;
}

/** An entry's way to etcd, and etcd's way back. */
export interface Route {
  readonly batcher: Batcher;
  readonly watches: Watches;
}

/** `absent`: someone else had removed it. `unknown`: etcd could not tell us in time. */
export type Departure = 'deleted' | 'absent' | 'unknown';

type Applied = Extract<Outcome, { is: 'applied' }>;

const NO_KEYS: readonly string[] = [];
const NO_VIEW: View = [];

/** A place in the queue of each of a lock's names: one key in each, made by one transaction. */
export class Entry implements Tenant, Listener {
  /** The keys' create revision. For an entry in doubt, the latest that it can be. */
  token = 0;
  seen = 0;
  unresolvedSince: number;
  /** `stuck`: etcd refused its deletion. */
  #state: 'joining' | 'queued' | 'leaving' | 'stuck' | 'gone' = 'joining';
  #watching = NO_KEYS;
  /** Entries of the same lease that wait for this one, and so need no watch. */
  #followers: Set<Entry> | undefined;
  #departed: ((departure: Departure) => void) | undefined;

  constructor(
    private readonly route: Route,
    readonly lease: Lease,
    readonly keys: readonly string[],
    public owner: Owner | undefined,
    now: number,
  ) {
    this.unresolvedSince = now;
    for (const key of keys) lease.add(key, this, now);
  }

  get live(): boolean {
    return this.owner !== undefined;
  }

  get queued(): boolean {
    return this.#state === 'queued';
  }

  /**
   * Resolves to what the reads showed just before the entry was `queued`, or would have been had the
   * queues been free; or to undefined where the join must be made again, with a new entry.
   */
  join(join: Join): Promise<View | undefined> {
    const part = joinPart(this.keys, this.lease.id, join, () => this.live);
    return new Promise((resolve) => {
      this.route.batcher.submit(this.lease, part, (outcome) => {
        if (this.#state === 'gone') resolve(undefined);
        else resolve(outcome.is === 'applied' ? this.#applied(join, outcome) : this.#undo(outcome));
      });
    });
  }

  /**
   * Makes `reads`, one for each key and each starting at that key. Resolves to the rows after it,
   * or to undefined where the entry is no longer there.
   */
  async look(reads: readonly Read[]): Promise<View | undefined> {
    if (!this.live) return undefined;
    const snapshot = await this.route.batcher.read(reads, () => this.live, this.lease);
    if (!snapshot || !this.queued) return undefined;
    this.seen = snapshot.revision;
    const present = snapshot.view.every(
      ([own], index) => own?.createRevision === this.token && own.key === this.keys[index],
    );
    if (!present) this.#nudgeFollowers();
    return present ? snapshot.view.map((rows) => rows.slice(1)) : undefined;
  }

  /** Has the owner nudged when one of `keys` may have been deleted, in place of any before. */
  watch(keys: readonly string[]): void {
    this.unwatch();
    this.#watching = keys;
    for (const key of keys) {
      const neighbour = this.#neighbour(key);
      // One that is younger has taken the slot of the entry that was seen there.
      if (neighbour && neighbour.token > 0 && neighbour.token < this.token) {
        (neighbour.#followers ??= new Set()).add(this);
      } else {
        this.route.watches.add(key, this);
      }
    }
  }

  unwatch(): void {
    for (const key of this.#watching) {
      const neighbour = this.#neighbour(key);
      if (neighbour) neighbour.#followers?.delete(this);
      this.route.watches.remove(key, this);
    }
    this.#watching = NO_KEYS;
  }

  /** Leaves now if it can. A join that is under way no longer keeps the lease or process alive. */
  disown(): void {
    this.owner = undefined;
    if (this.queued) void this.leave();
    else this.lease.tendBy(0);
  }

  /** Gives up the place, once any join has ended. Resolves in bounded time, deleted or not. */
  leave(): Promise<Departure> {
    this.owner = undefined;
    if (this.#state === 'joining') this.#remove('deleted');
    return this.queued ? this.purge(this.token) : Promise.resolve('unknown');
  }

  /** Deletes whichever of the keys were created by `revision`. */
  purge(revision: number): Promise<Departure> {
    this.token = revision;
    this.unwatch();
    this.unresolvedSince = Math.min(this.unresolvedSince, this.#now());
    this.lease.tendBy(this.unresolvedSince + this.lease.timing.releaseMs);
    return new Promise((resolve) => {
      this.#departed = resolve;
      this.#delete();
      // Their reads will share the deletion's transaction, and see its effect.
      this.#nudgeFollowers();
    });
  }

  tend(now: number): number {
    if (this.#state === 'stuck') this.#delete();
    if (!this.#departed) return this.owner?.tend(now) ?? Infinity;
    const giveUpAt = this.unresolvedSince + this.lease.timing.releaseMs;
    if (now < giveUpAt) return giveUpAt;
    this.#report('unknown');
    return Infinity;
  }

  nudge(): void {
    if (this.queued) this.owner?.nudge();
  }

  renewed(): void {
    this.owner?.renewed?.();
  }

  evict(reason: Eviction): void {
    // Only the deletion's own reply can tell whether it came before the revocation.
    if (this.#state === 'leaving' && reason === 'revoked') return;
    const { owner } = this;
    this.#remove('unknown');
    owner?.lose(reason);
  }

  #applied({ manner, reads }: Join, { revision, results }: Applied): View {
    const [attempt] = results;
    if (manner === 'if-free' && !attempt?.succeeded) return viewOf(attempt?.results ?? []);
    this.#state = 'queued';
    this.token = this.seen = revision;
    this.unresolvedSince = Infinity;
    return manner === 'read' ? viewOf(results.slice(0, reads.length)) : NO_VIEW;
  }

  /** Clears away whatever a join that did not succeed may have left. */
  async #undo(outcome: Exclude<Outcome, Applied>): Promise<undefined> {
    if (outcome.is === 'doubtful' && !outcome.refusal) this.owner?.doubted?.();
    if (outcome.is !== 'dropped') await this.purge(outcome.revision);
    if (outcome.is !== 'unmet' && outcome.refusal) throw outcome.refusal as Error;
  }

  #delete(): void {
    this.#state = 'leaving';
    const part = leavePart(this.keys, this.token);
    this.route.batcher.submit(this.lease, part, (outcome) => this.#deleted(outcome));
  }

  #deleted(outcome: Outcome): void {
    // A lease that has expired here was perhaps dropped by etcd too, after the work was done.
    const valid = this.lease.valid();
    if (outcome.is === 'applied' || outcome.is === 'unmet') {
      const found = outcome.is === 'applied' && outcome.results.every(({ deleted }) => deleted > 0);
      this.#remove(found ? 'deleted' : outcome.repeated ? 'unknown' : 'absent');
    } else if (!valid) {
      this.#remove('unknown');
    } else {
      this.#state = 'stuck';
      this.lease.retire();
      this.#report('unknown');
    }
  }

  /** Frees the slots, which is safe only once nothing of this entry can be in etcd. */
  #remove(departure: Departure): void {
    if (this.#state === 'gone') return;
    this.#state = 'gone';
    this.owner = undefined;
    this.unwatch();
    for (const key of this.keys) this.lease.remove(key);
    this.#report(departure);
    this.#nudgeFollowers();
  }

  #report(departure: Departure): void {
    this.#departed?.(departure);
    this.#departed = undefined;
  }

  #nudgeFollowers(): void {
    const followers = this.#followers;
    this.#followers = undefined;
    if (followers) for (const follower of followers) follower.nudge();
  }

  #neighbour(key: string): Entry | undefined {
    const tenant = this.lease.tenants.get(key);
    return tenant instanceof Entry ? tenant : undefined;
  }

  #now(): number {
    return this.lease.context.link.clock.now();
  }
}
