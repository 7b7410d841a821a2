import type { Activity } from '../lease/activity';
import type { Deadline } from '../requests/deadline';
import { Admission } from './admission';
import { Entry } from './entry';
import type { EntryOwner } from './entry-owner';
import { encodeEntryValue } from './entry-value';
import type { EnqueueStrategy } from './operations';
import { QueueReader, type Decision, type Obstacle } from './queue-reader';
import type { Queues } from './queues';
import type { QueueView } from './reads';
import type { AcquireRequest } from './request';
import { WaitTimeout } from './wait-timeout';
import { READ_AGAIN_MS } from './watches';

/** `no-entry`: the entry was not made, or has gone. The caller joins again with a new one. */
export type Standing = Decision | { readonly is: 'no-entry' };

const NO_ENTRY: Standing = { is: 'no-entry' };

/** The steps of `acquire`, for one caller. Each rejects as soon as the caller's deadline fails. */
export class Waiter implements EntryOwner {
  readonly #queues: Queues;
  readonly #request: AcquireRequest;
  readonly #reader: QueueReader;
  readonly #admission: Admission;
  readonly #timeout: WaitTimeout;
  readonly #deadline: Deadline;
  /** A try joins only an empty queue, unless it has seen that it could share with those in it. */
  #strategy: EnqueueStrategy;
  /** The entry that this waiter must remove when it ends. */
  #entry: Entry | undefined;
  #sleep: { readonly until: number; readonly end: () => void } | undefined;

  constructor(queues: Queues, request: AcquireRequest) {
    this.#queues = queues;
    this.#request = request;
    this.#reader = new QueueReader(
      request.names.map((name) => queues.keys.queue(name)),
      request,
    );
    this.#admission = new Admission(queues.limits, request.names);
    this.#timeout = new WaitTimeout(queues, request, this.#admission);
    this.#deadline = this.#timeout.deadline;
    this.#strategy = request.waits ? 'read' : 'if-free';
  }

  /** Waits in memory while this client has its fill of waiters in one of the queues. */
  admit(): Promise<void> | undefined {
    if (this.#request.waits) return this.#admission.becomeWaiter(this.#deadline);
    if (this.#admission.contended) return this.#refuseIfHeld();
    // It takes its turn now, so that a try which arrives with it finds the queue contended.
    return this.#admission.startJoining(this.#deadline);
  }

  /**
   * Makes an entry on a lease with room, once it is this caller's turn to join. Most callers need
   * wait for neither, and are spared the cost of a promise.
   */
  newEntry(): Entry | Promise<Entry> {
    const queues = this.#queues;
    const { names, ttlMs, detachable } = this.#request;
    void this.#entry?.leave();
    this.#entry = undefined;
    this.#deadline.throwIfFailed();
    const turn = this.#admission.startJoining(this.#deadline);
    if (turn) return turn.then(() => this.newEntry());
    const pool = queues.pool(ttlMs);
    const now = queues.clock.now();
    const lease = pool.find(names.length, now);
    if (!lease) return pool.grow(this.#deadline).then(() => this.newEntry());
    const keys = this.#reader.queues.map((queue) =>
      detachable ? queues.uniqueKey(queue, lease) : queues.freeKey(queue, lease),
    );
    return (this.#entry = new Entry(queues, lease, keys, this, now));
  }

  /** Puts the entry at the back of its queues, and reads what is ahead in the same transaction. */
  async enqueue(entry: Entry): Promise<Standing> {
    const { history } = this.#queues;
    const { holder, mode, value } = this.#request;
    const ahead = await this.#deadline.race(
      entry.enqueue({
        strategy: history.choose(this.#strategy),
        caller: this.#deadline,
        value: encodeEntryValue({ holder, mode, queuedAt: Date.now(), value }),
        reads: this.#reader.readsBeforeJoining(),
      }),
    );
    history.record(ahead);
    // After a join that failed it keeps its turn, so that no later caller passes it.
    if (!ahead) return NO_ENTRY;
    this.#admission.stopJoining();
    this.#deadline.attemptSucceeded();
    const decision = this.#decide(ahead);
    this.#admission.noteObstacles(decision.is === 'blocked' ? decision.obstacles : undefined);
    if (entry.token !== undefined) return decision;
    if (mode.is !== 'exclusive') this.#strategy = 'read';
    return NO_ENTRY;
  }

  /** Resolves when an entry in its way may have left, or when it is time to read again anyway. */
  waitForChange(entry: Entry, obstacles: readonly Obstacle[]): Promise<void> {
    let watched = obstacles.slice(0, 1);
    if (this.#request.mode.is === 'shared') {
      // A reader blocks no other reader, so it must not keep one out of a queue that has no writer.
      this.#admission.waitOnlyIn(obstacles.map(({ index }) => index));
      watched = [...obstacles];
    }
    const until = this.#queues.clock.now() + READ_AGAIN_MS;
    const woken = new Promise<void>((end) => (this.#sleep = { until, end }));
    entry.lease.scheduleAt(until);
    entry.watch(watched.flatMap(({ blockers }) => blockers.map(({ key }) => key)));
    if (entry.token === undefined) this.wake();
    return this.#deadline.race(woken);
  }

  /** Reads the entry and what is ahead of it. Only such a read can grant a lock that was held. */
  async readQueues(entry: Entry): Promise<Standing> {
    const { token } = entry;
    if (token === undefined) return NO_ENTRY;
    const ahead = await this.#deadline.race(entry.read(this.#reader.readsFrom(token)));
    if (!ahead) return NO_ENTRY;
    this.#deadline.attemptSucceeded();
    return this.#decide(ahead);
  }

  /** Gives the entry up to a hold and returns its token, unless it has been lost meanwhile. */
  takeGrant(entry: Entry): number | undefined {
    this.#deadline.throwIfFailed();
    // The reply that granted it may have waited in a socket while the event loop was blocked.
    entry.cell?.keepUntil(this.#queues.clock.now() + entry.lease.timing.ttlMs);
    if (!entry.lease.confirmValid() || entry.cell?.removed) return undefined;
    this.#entry = undefined;
    return entry.token;
  }

  /** Whatever is still in flight is seen to its end in the background, and then undone. */
  end(): void {
    this.#timeout.end();
    void this.#entry?.leave();
    this.#admission.end();
  }

  activity(_now: number, index: number): Activity | undefined {
    const inMemory = this.#admission.heldBackAt(index);
    return inMemory > 0 ? { inMemory } : undefined;
  }

  onTimer(now: number): number {
    if (this.#sleep && now >= this.#sleep.until) this.wake();
    return this.#sleep?.until ?? Infinity;
  }

  wake(): void {
    this.#sleep?.end();
    this.#sleep = undefined;
  }

  onLeaseEnded(): void {
    // What was in its way may have gone long ago, as after a pause.
    this.#admission.noteObstacles();
    this.wake();
  }

  /** Throws where the caller must wait and will not. */
  #decide(ahead: QueueView): Decision {
    const decision = this.#reader.decide(ahead);
    if (decision.is === 'blocked') {
      this.#timeout.blockedBy(decision.obstacles[0]);
      if (!this.#request.waits) throw this.#timeout.heldError(decision.obstacles[0].oldest);
    }
    return decision;
  }

  /** Tries that arrive together would join one after another. One read can refuse them all. */
  async #refuseIfHeld(): Promise<void> {
    // Waiting for a turn, and giving it up, puts the read after the joins of earlier callers.
    await this.#admission.startJoining(this.#deadline);
    this.#admission.stopJoining();
    const reading = this.#queues.batcher.read(this.#reader.readsBeforeJoining(), this.#deadline);
    const snapshot = await this.#deadline.race(reading);
    if (snapshot) this.#decide(snapshot.found);
  }
}
