import { quote } from '../errors';
import type { Lease } from '../lease/lease';
import type { Read, Row, Span } from '../store/store';
import type { Ticket } from './admission';
import { encodeLabel, labelOf } from './claim';
import { Entry, type Owner } from './entry';
import { decide, horizonOf, standsAlone } from './grant-rule';
import { readBack, readFront, type View } from './parts';
import { Patience } from './patience';
import type { Queues } from './queues';
import type { Request } from './request';

/** A watch can lose an event, so a waiter reads its queue this often whatever it hears. */
export const LOOK_AGAIN_MS = 5000;

/** A wrong hope costs a whole transaction, so it takes several transactions' worth of free locks. */
export const HOPEFUL_STREAK = 1024;

const claimOf = (row: Row) => labelOf(row).claim;

/** Takes one request from the call to the grant: joins the queue, waits, and joins again if it must. */
export class Waiter implements Owner {
  readonly #queues: Queues;
  readonly #request: Request;
  /** Of the queue of each name. */
  readonly #spans: readonly Span[];
  readonly #patience: Patience;
  readonly #ticket: Ticket;
  readonly #waits: boolean;
  /** A try joins only an empty queue, unless it has seen that it could share with those in it. */
  #ifFree: boolean;
  /** How many of the entries ahead it reads, unless it needs them all. */
  #horizon: number | undefined;
  #entry: Entry | undefined;
  #wake: (() => void) | undefined;
  #lookAt = Infinity;
  #waited = false;
  #blockers: readonly Row[] | undefined;

  constructor(queues: Queues, request: Request) {
    this.#queues = queues;
    this.#request = request;
    this.#spans = request.names.map((name) => queues.keys.queue(name));
    this.#patience = new Patience(queues, request, this);
    this.#waits = request.timeoutMs > 0;
    this.#ifFree = !this.#waits;
    this.#horizon = this.#waits ? horizonOf(request.claim) : undefined;
    this.#ticket = queues.admission.issue(this, request.names, this.#waits);
  }

  /** Ends in the request's `granted` or `failed`, and leaves nothing else behind. */
  async run(): Promise<void> {
    const { names, leases } = this.#request;
    this.#patience.start();
    try {
      if (!this.#waits && this.#ticket.crowded) await this.#peek();
      while (!this.#patience.over) {
        const now = this.#now();
        const admitted = this.#ticket.advance();
        const lease = admitted && leases.find(names.length, now);
        if (!lease) {
          await (admitted ? this.#awaitLease() : this.#sleep());
          continue;
        }
        const entry = this.#newEntry(lease, now);
        let view = await this.#join(entry);
        this.#joined(view);
        while (view && !this.#settles(entry, view)) view = await this.#lookAgain(entry);
        this.#dropEntry();
      }
    } catch (error) {
      this.#dropEntry();
      this.#patience.fail(this.#queues.link.explain(error));
    }
    this.#queues.admission.retire(this.#ticket);
  }

  nudge(): void {
    this.#wake?.();
    this.#wake = undefined;
  }

  tend(now: number): number {
    if (now < this.#lookAt) return this.#lookAt;
    this.nudge();
    return (this.#lookAt = Infinity);
  }

  /** Having lost its lease, a waiter simply joins again. */
  lose(): void {
    this.nudge();
  }

  /** The wait is over. Whatever is in flight is still seen to its end, and then undone. */
  stop(): void {
    this.#entry?.disown();
    this.nudge();
  }

  #newEntry(lease: Lease, now: number): Entry {
    const keys = this.#spans.map((queue) => this.#queues.freeKey(queue, lease));
    const queues = this.#request.detached ? this.#queues.apart() : this.#queues;
    return (this.#entry = new Entry(queues, lease, keys, this, now));
  }

  #join(entry: Entry): Promise<View | undefined> {
    const { claim, holder, value, detached } = this.#request;
    const seconds = detached ? entry.lease.timing.ttlMs / 1000 : undefined;
    const label = encodeLabel({ holder, claim, queuedAt: Date.now(), value, seconds });
    const wary = this.#ifFree ? 'if-free' : 'read';
    const manner = this.#queues.freeStreak >= HOPEFUL_STREAK ? 'hopeful' : wary;
    return entry.join({ manner, label, reads: this.#firstReads() });
  }

  #joined(view: View | undefined): void {
    if (view) this.#ticket.joined();
    if (view?.every((ahead) => ahead.length === 0)) this.#queues.freeStreak++;
    else this.#queues.freeStreak = 0;
    this.#waited = false;
  }

  /** Acts on a view of the queues, and returns whether this entry's wait is over. */
  #settles(entry: Entry, view: View): boolean {
    if (this.#patience.over) return true;
    const blockers = (this.#blockers = this.#blockersIn(view));
    if (!entry.queued) this.#ifFree &&= this.#request.claim.mode === 'exclusive';
    else if (blockers?.length === 0) this.#grant(entry);
    else return false;
    return true;
  }

  #grant(entry: Entry): void {
    if (!entry.lease.valid()) return;
    this.#patience.end();
    entry.unwatch();
    this.#request.granted(entry);
  }

  /** Reads the queues once a blocker may have left, or at once to see beyond the horizon. */
  async #lookAgain(entry: Entry): Promise<View | undefined> {
    if (this.#blockers) {
      const nudged = this.#sleep();
      this.#lookAt = this.#now() + LOOK_AGAIN_MS;
      entry.lease.tendBy(this.#lookAt);
      entry.watch(this.#blockers.map(({ key }) => key));
      if (!this.#waited) this.#request.queued(entry.token);
      this.#waited = true;
      await nudged;
    } else {
      this.#horizon = undefined;
    }
    return entry.look(this.#reads(entry.token));
  }

  /** The entry leaves, unless it has gone to a hold. */
  #dropEntry(): void {
    const entry = this.#entry;
    if (entry && (entry.owner === this || !entry.live)) void entry.leave();
    this.#entry = undefined;
  }

  /**
   * What to wait for in the first queue that blocks, or undefined where that depends on entries
   * beyond the horizon. Throws where the caller cannot wait.
   */
  #blockersIn(view: View): readonly Row[] | undefined {
    const { name, claim } = this.#request;
    for (const ahead of view) {
      const oldest = ahead.at(-1);
      if (!oldest) continue;
      const verdict = decide(claim, ahead, claimOf);
      if (ahead.length === this.#horizon && !standsAlone(verdict)) return undefined;
      const { blockers, otherPermits } = verdict;
      if (otherPermits !== undefined) {
        throw new RangeError(
          `Semaphore ${quote(name)} is in use with permits: ${otherPermits}. All its callers must agree on permits.`,
        );
      }
      if (blockers.length === 0) continue;
      if (!this.#waits) throw this.#patience.heldBy(oldest);
      this.#patience.obstacle = oldest;
      return blockers;
    }
    return [];
  }

  /** Tries that arrive together would each take a turn at the door. One read can refuse them all. */
  async #peek(): Promise<void> {
    while (!this.#patience.over && !this.#ticket.advance()) await this.#sleep();
    this.#ticket.handBack();
    const snapshot = await this.#queues.batcher.read(
      this.#firstReads(),
      () => !this.#patience.over,
    );
    if (snapshot) this.#blockersIn(snapshot.view);
  }

  /** A try for an exclusive lock is refused by any entry, so it reads the one worth naming. */
  #firstReads(): Read[] {
    if (this.#waits || this.#request.claim.mode !== 'exclusive') return this.#reads();
    return this.#spans.map(readFront);
  }

  /** Reads the entries that decide the claim, and with a `token` the caller's own before them. */
  #reads(token?: number): Read[] {
    const horizon = this.#horizon;
    const limit = horizon && (token === undefined ? horizon : horizon + 1);
    return this.#spans.map((queue) => readBack(queue, limit, token));
  }

  async #awaitLease(): Promise<void> {
    const stopListening = this.#request.leases.request((error) => {
      if (error) this.#patience.fail(this.#queues.link.explain(error));
      else this.nudge();
    });
    await this.#sleep();
    stopListening();
  }

  #sleep(): Promise<void> {
    return new Promise((resolve) => (this.#wake = resolve));
  }

  #now(): number {
    return this.#queues.link.clock.now();
  }
}
