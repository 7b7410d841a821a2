import { EventEmitter } from 'node:events';
import { isDeepStrictEqual } from 'node:util';
import { Alarm } from '../clock';
import { LockUnavailableError, quote } from '../errors';
import { acquireHold } from '../locks/acquire-hold';
import { idleConfigOf, type LockConfig } from '../locks/config';
import type { LockHold } from '../locks/lock-hold';
import { SHARED } from '../queue/mode';
import { readNewest } from '../queue/reads';
import type { Read } from '../store/store';
import { assign, type Assignment } from './assign';
import { RETRY_MS } from './backoff';
import { followQueues } from '../locks/follow-queues';
import type { Layout } from './layout';
import { assignmentIn, encodeAssignment, WORKER_VALUE, workersIn } from './records';

export const MAX_WORKERS = 256;
/** Only an event that etcd has lost makes this read find news, so an idle group seldom makes it. */
export const IDLE_READ_MS = 60_000;
/**
 * How long a worker waits for a new assignment before it goes by the one that it expects, since the
 * oldest worker may be frozen. It waits at all because two changes in a row can give another one.
 */
const OVERDUE_MS = 250;

/** Is told the places, among the layout's partitions, of those that this worker should own. */
export type ShareListener = (share: ReadonlySet<number>) => void;

/**
 * One worker's place in its group. It follows the newest assignment, and makes the assignments while
 * it is the oldest worker. Both are entries in queues, so they vanish with the worker's lease.
 */
export class Membership {
  readonly #group: LockConfig<string>;
  readonly #layout: Layout;
  readonly #onShare: ShareListener;
  /** The hold whose token the others know this worker by. */
  #member: LockHold | undefined;
  /** The hold whose value is the last assignment that this worker made. */
  #published: LockHold | undefined;

  constructor(group: LockConfig<string>, layout: Layout, onShare: ShareListener) {
    this.#group = group;
    this.#layout = layout;
    this.#onShare = onShare;
  }

  /** Joins, and joins again after each loss. Ends only by throwing, as when the signal aborts. */
  async stay(signal: AbortSignal): Promise<never> {
    for (;;) {
      const hold = await this.#enter(this.#layout.workersLock, WORKER_VALUE, signal);
      this.#member = hold;
      try {
        await this.#follow(hold);
      } catch (error) {
        if (!hold.loss) throw error;
        this.#onShare(new Set());
        void this.#published?.release();
      } finally {
        void hold.release();
      }
    }
  }

  /** Resolves once the group has no worker, and so no one to hand a partition to. */
  async untilEmpty(signal: AbortSignal): Promise<void> {
    const reads = [this.#readOf(this.#layout.workersLock)];
    for await (const [entries = []] of followQueues(this.#group.context, reads, { signal })) {
      if (workersIn(entries).length === 0) return;
    }
  }

  /** A worker that leaves does this last, so that the next oldest can start from its assignment. */
  async release(): Promise<void> {
    await Promise.all([this.#member?.release(), this.#published?.release()]);
  }

  async #follow(hold: LockHold): Promise<void> {
    const { token, signal } = hold;
    const { partitions, workersLock, assignmentLock } = this.#layout;
    const reads = [this.#readOf(workersLock), this.#readOf(assignmentLock)];
    /** Whether the assignment in etcd, when last read, was for the workers of that read. */
    let isCurrent = false;
    const readAgainMs = () => (isCurrent ? IDLE_READ_MS : RETRY_MS);
    const views = followQueues(this.#group.context, reads, { signal, readAgainMs });
    const { clock } = this.#group.context.requester;
    /** The last assignment that was read, brought up to date with the workers. */
    let next: Assignment = [];
    const adopt = () =>
      this.#onShare(new Set(next.flatMap((owner, index) => (owner === token ? index : []))));
    const overdue = new Alarm(clock, adopt);
    try {
      for await (const [workerEntries = [], assignmentEntries = []] of views) {
        const workers = workersIn(workerEntries).reverse();
        const place = workers.indexOf(token);
        if (place < 0) hold.lose('revoked');
        if (place >= MAX_WORKERS) throw tooManyWorkers(this.#group.name);
        signal.throwIfAborted();

        const newest = assignmentIn(assignmentEntries, partitions.length);
        next = assign(partitions.length, workers.slice(0, MAX_WORKERS), newest?.assignment ?? next);
        isCurrent = newest !== undefined && isDeepStrictEqual(next, newest.assignment);
        if (place > 0 && !isCurrent) {
          overdue.scheduleAt(clock.now() + OVERDUE_MS);
          continue;
        }
        overdue.cancel();
        if (place === 0 && !(isCurrent && newest?.token === this.#published?.token)) {
          await this.#publish(next, signal);
          signal.throwIfAborted();
        }
        adopt();
      }
    } finally {
      overdue.cancel();
    }
  }

  async #publish(assignment: Assignment, signal: AbortSignal): Promise<void> {
    const { assignmentLock } = this.#layout;
    // The release shares the new entry's transaction, so the others have one change to read.
    void this.#published?.release();
    try {
      const hold = await this.#enter(assignmentLock, encodeAssignment(assignment), signal);
      this.#published = hold;
      // No work runs under it, so nothing needs time to stop after a loss.
      hold.onLoss(() => void hold.release());
    } catch (error) {
      // etcd is out of space. The others compute the assignment too, and a later read tries again.
      if (!(error instanceof LockUnavailableError)) throw error;
    }
  }

  /** The group's listeners hear only of partitions, so these holds have an emitter of their own. */
  #enter(name: string, value: string, signal: AbortSignal): Promise<LockHold> {
    const { context, ttlMs } = this.#group;
    const config = idleConfigOf(new EventEmitter(), context, name, { ttlMs });
    return context.requester.retryThroughOutages(() =>
      acquireHold(config, SHARED, { signal, value }),
    );
  }

  #readOf(name: string): Read {
    return readNewest(this.#group.context.keys.queue(name));
  }
}

function tooManyWorkers(group: string): RangeError {
  return new RangeError(
    `Partitions ${quote(group)} already has ${MAX_WORKERS} workers, which is the limit. Run fewer, or split the partitions among several groups.`,
  );
}
