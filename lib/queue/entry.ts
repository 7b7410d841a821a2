import type { Batcher } from '../batch/batcher';
import type { Activity } from '../lease/activity';
import type { EntryCell } from '../lease/heartbeat/cells';
import type { Lease } from '../lease/lease';
import type { LeaseEnd, LeaseMember } from '../lease/member';
import type { Clock } from '../clock';
import type { Read } from '../store/store';
import type { EntryOwner } from './entry-owner';
import { GONE, type EntryState } from './entry-state';
import { deleteOperation, enqueueOperation, enqueueResult, releaseOperation } from './operations';
import type { EnqueueRequest } from './operations';
import type { QueueView } from './reads';
import { lastedUntilRelease } from './release-check';
import type { Watches, WatchListener } from './watches';

/** What the entries of a client share. */
export interface EntryContext {
  readonly clock: Clock;
  readonly batcher: Batcher;
  readonly watches: Watches;
}

/** `removed`: someone else had deleted the entry. `unknown`: etcd did not tell us in time. */
export type ReleaseResult = 'released' | 'removed' | 'unknown';

const NO_KEYS: readonly string[] = [];

/** A place in the queue of each of a lock's names: one key in each, made by one transaction. */
export class Entry implements LeaseMember, WatchListener {
  #state: EntryState;
  #owner: EntryOwner | undefined;
  #readRevision = 0;
  #watching = NO_KEYS;
  /** Entries of the same lease that wait for this one, and so need no watch in etcd. */
  #followers: Set<Entry> | undefined;
  #cell: EntryCell | undefined;
  #reclaimedAt = -Infinity;

  constructor(
    private readonly context: EntryContext,
    readonly lease: Lease<Entry>,
    readonly keys: readonly string[],
    owner: EntryOwner,
    now: number,
  ) {
    this.#state = { is: 'joining', since: now };
    this.#owner = owner;
    for (const key of keys) lease.add(key, this, now);
  }

  /** The keys' create revision, while the entry is in its queues. */
  get token(): number | undefined {
    return this.#state.is === 'queued' ? this.#state.token : undefined;
  }

  get live(): boolean {
    return this.#owner !== undefined;
  }

  get holds(): boolean {
    return this.#owner?.updateCell !== undefined;
  }

  get keepsProcessAlive(): boolean {
    return this.#owner?.keepsProcessAlive !== false;
  }

  /** While its lease is delegated, and afterwards where the entry was removed meanwhile. */
  get cell(): EntryCell | undefined {
    return this.#cell;
  }

  /** As an `OperationCaller`: whether anyone still waits for its reads. */
  get running(): boolean {
    return this.live;
  }

  get unresolvedSince(): number {
    return 'since' in this.#state ? this.#state.since : Infinity;
  }

  get readRevision(): number {
    return this.#readRevision;
  }

  /**
   * Puts the keys. Resolves to the entries that were ahead, or to undefined where a new entry must
   * try again. It then has a `token`, unless the request was to join only a free lock.
   */
  async enqueue(request: EnqueueRequest): Promise<QueueView | undefined> {
    const operation = enqueueOperation(this.keys, request);
    const outcome = await this.context.batcher.submit(operation, this.lease);
    if (this.#state.is === 'gone') return undefined;
    if (outcome.is === 'applied') {
      const { joined, ahead } = enqueueResult(request, outcome.results);
      this.#readRevision = outcome.revision;
      this.#transition(joined ? { is: 'queued', token: outcome.revision } : GONE);
      if (!this.live) void this.leave();
      return ahead;
    }
    // A put that got no answer may have made the keys. One that was unmet found them there.
    if ('revision' in outcome) await this.#leaveBy(() => this.#delete(outcome.revision));
    else this.#transition(GONE);
    if ('refusal' in outcome && outcome.refusal) throw outcome.refusal as Error;
    return undefined;
  }

  /**
   * Makes `reads`, one for each key and each starting at that key. Resolves to the entries after it,
   * or to undefined where the entry is no longer there.
   */
  async read(reads: readonly Read[]): Promise<QueueView | undefined> {
    const snapshot = await this.context.batcher.read(reads, this, this.lease);
    const { token } = this;
    if (!snapshot || token === undefined || this.#cell?.removed) return undefined;
    this.#readRevision = snapshot.revision;
    const present = snapshot.found.every(
      ([own], index) => own?.createRevision === token && own.key === this.keys[index],
    );
    if (!present) this.#wakeFollowers();
    return present ? snapshot.found.map((entries) => entries.slice(1)) : undefined;
  }

  /** Has the owner woken when one of `keys` may have been deleted, in place of any keys before. */
  watch(keys: readonly string[]): void {
    for (const key of this.#watching) {
      const neighbour = this.lease.members.get(key);
      if (neighbour) neighbour.#followers?.delete(this);
      this.context.watches.remove(key, this);
    }
    // An entry that has left its queues would never stop watching.
    this.#watching = this.token === undefined ? NO_KEYS : keys;
    for (const key of this.#watching) {
      const neighbour = this.lease.members.get(key);
      // A neighbour that is younger has taken the key of the entry that was read there.
      if (neighbour?.token !== undefined && neighbour.token < (this.token ?? 0)) {
        (neighbour.#followers ??= new Set()).add(this);
      } else {
        this.context.watches.add(key, this);
      }
    }
  }

  handOverTo(owner: EntryOwner): void {
    this.watch(NO_KEYS);
    this.#owner = owner;
  }

  /** Gives up the place, at once or when its put has ended. Resolves in bounded time. */
  async leave(): Promise<void> {
    const { token } = this;
    this.#owner = undefined;
    if (token !== undefined) await this.#leaveBy(() => this.#delete(token));
    // A put that no one waits for keeps neither the lease nor the process alive.
    else if (this.#state.is !== 'gone') this.lease.scheduleAt(0);
  }

  /** As `leave`, for a hold that needs to know whether its entry lasted until now. */
  async release(): Promise<ReleaseResult> {
    const { token, keys, lease } = this;
    const { batcher } = this.context;
    let result: ReleaseResult = 'unknown';
    this.#owner = undefined;
    if (token === undefined) return result;
    await this.#leaveBy(async () => {
      const outcome = await batcher.submit(releaseOperation(keys, token), lease);
      let lasted: boolean | undefined = outcome.is === 'applied';
      if (outcome.is !== 'applied' && outcome.is !== 'unmet') {
        const receipt = outcome.is === 'unconfirmed' ? outcome.receipt : undefined;
        const caller = {
          get running() {
            return lease.ended !== 'expired';
          },
        };
        lasted = await lastedUntilRelease(batcher, { keys, token }, receipt, caller);
      }
      // Where the event loop was blocked after the release, the heartbeat thread carried it out.
      if (this.#cell?.evicted && !this.#cell.missing) lasted = true;
      // A lease that has expired here was perhaps dropped by etcd too, after the work was done.
      lease.confirmValid();
      if (lasted !== undefined && lease.ended !== 'expired')
        result = lasted ? 'released' : 'removed';
      if (outcome.is === 'applied') this.#transition(GONE);
      else await this.#delete(token);
    });
    return result;
  }

  /** Leaves the keys in etcd, where they have been moved to a detached lease. */
  detach(): void {
    this.#transition(GONE);
  }

  onTimer(now: number): number {
    const state = this.#state;
    if (state.is === 'undeletable') void this.#leaveBy(() => this.#delete(state.createdBy));
    if (state.is !== 'leaving') return this.#owner?.onTimer(now) ?? Infinity;
    // A blocked event loop can neither send a release nor read its answer, so that time does not count.
    const since = this.lease.delegated ? now : Math.max(state.since, this.#reclaimedAt);
    const giveUpAt = since + this.lease.timing.releaseMs;
    if (now < giveUpAt) return giveUpAt;
    state.stopWaiting();
    return Infinity;
  }

  wake(): void {
    if (this.#state.is === 'queued') this.#owner?.wake();
  }

  activity(key: string, now: number): Activity | undefined {
    return this.#owner?.activity?.(now, this.keys.indexOf(key));
  }

  onDelegated(cell: EntryCell): void {
    const { validUntil, timing } = this.lease;
    if (this.#cell) cell.inherit(this.#cell);
    this.#cell = cell;
    // A waiter cannot take its turn, so it stays only for as long as it would without renewals.
    const asWaiter = Math.min(validUntil, this.unresolvedSince + timing.validityMs);
    cell.keepUntil(this.live ? asWaiter : this.unresolvedSince);
    this.#owner?.updateCell?.();
  }

  onReclaimed(): void {
    this.#reclaimedAt = this.context.clock.now();
    this.#cell?.reclaim();
    if (this.#cell?.removed) this.wake();
    else this.#cell = undefined;
  }

  onRenewed(): void {
    this.#owner?.onRenewed?.();
  }

  onLeaseEnded(reason: LeaseEnd, cause?: Error): void {
    const state = this.#state;
    const owner = this.#owner;
    if (state.is === 'leaving' && reason === 'revoked') {
      // Only etcd can tell whether a release came before the revocation. The lease has no timer now.
      const { clock } = this.context;
      const timer = clock.after(state.since + this.lease.timing.releaseMs - clock.now(), () =>
        this.#transition(GONE),
      );
      const stopWaiting = () => {
        timer.cancel();
        state.stopWaiting();
      };
      return this.#transition({ ...state, stopWaiting });
    }
    this.#transition(GONE);
    owner?.onLeaseEnded(reason, cause);
  }

  /** Runs `deletion`, and resolves when that has ended or has taken as long as a release may. */
  #leaveBy(deletion: () => Promise<void>): Promise<void> {
    return new Promise((stopWaiting) => {
      const since = Math.min(this.unresolvedSince, this.context.clock.now());
      this.#transition({ is: 'leaving', since, stopWaiting });
      this.lease.scheduleAt(since + this.lease.timing.releaseMs);
      void deletion();
    });
  }

  /** Deletes whichever of the keys were created by that revision. */
  async #delete(createdBy: number): Promise<void> {
    const { lease } = this;
    const outcome = await this.context.batcher.submit(deleteOperation(this.keys, createdBy), lease);
    if (!lease.confirmValid() || outcome.is !== 'dropped') return this.#transition(GONE);
    lease.retire();
    this.#transition({ is: 'undeletable', since: this.unresolvedSince, createdBy });
  }

  #transition(next: EntryState): void {
    const previous = this.#state;
    if (previous.is === 'gone') return;
    this.#state = next;
    if (next.is === 'queued') return;
    this.#cell?.keepUntil(this.context.clock.now());
    this.watch(NO_KEYS);
    // Their reads will share the deletion's transaction, and see its effect.
    this.#wakeFollowers();
    if (previous.is === 'leaving' && next.is !== 'leaving') previous.stopWaiting();
    if (next.is !== 'gone') return;
    // The keys can now be used again, which is safe because nothing of this entry can be in etcd.
    this.#owner = undefined;
    for (const key of this.keys) this.lease.remove(key);
  }

  #wakeFollowers(): void {
    const followers = this.#followers;
    this.#followers = undefined;
    if (followers) for (const follower of followers) follower.wake();
  }
}
