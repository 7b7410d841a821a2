import { getEventListeners } from 'node:events';
import { FencedError, Lock, LockClosedError, LockHeldError, LockLostError } from '../../lib';
import { LockUnavailableError, Semaphore, WriteUnknownError, type Hold } from '../../lib';
import { LockError, type WaitOptions } from '../../lib';
import { timingOf } from '../../lib/lease/timing';
import type { LockEmitter } from '../../lib/locks/events';
import { Caller, isForced, type Wish } from './caller';
import { campaign, observe } from './election';
import { runOnce } from './once';
import { workOnPartitions } from './partitions';
import type { CallPlan } from './plan';
import type { Process } from './process';
import { runSchedule } from './schedule';
import { work, WORK_ERROR } from './work';
import type { World } from './world';

const ABORTED = new Error('the caller aborted');
/** The longest that a release is waited for. */
const RELEASE_MS = 5100;

/** One call of a public method, with all that each form needs to make it. */
export class Call {
  readonly leaseOptions: { ttlMs: number; stallTimeoutMs: number };
  readonly options: WaitOptions;
  readonly #startedAt: number;
  /** Says that the wait is over. A call can end without one, and so without an event. */
  #endWait: (() => void) | undefined;

  constructor(
    readonly world: World,
    readonly process: Process,
    readonly plan: CallPlan,
  ) {
    const ttlMs = plan.otherTtl ? 4000 : world.plan.ttlMs;
    // The library's default would outlast a run, and then no hold would stall.
    const { stallTimeoutMs = 3 * ttlMs, timeoutMs, abortAfterMs } = plan;
    const controller = abortAfterMs === undefined ? undefined : new AbortController();
    if (controller) void process.sleep(abortAfterMs!).then(() => controller.abort(ABORTED));
    this.leaseOptions = { ttlMs, stallTimeoutMs };
    this.options = { timeoutMs, signal: controller?.signal };
    this.#startedAt = world.scheduler.now;
  }

  async make(): Promise<void> {
    const { referee } = this.world;
    const { signal } = this.options;
    try {
      await FORMS[this.plan.form](this);
      this.#endWait?.();
    } catch (error) {
      if (!this.#explains(error)) throw error;
      if (error instanceof LockError) referee.count(error.name);
    }
    if (!signal) return;
    // A lost hold is released in the background.
    referee.at(this.process.running(RELEASE_MS), () => {
      if (getEventListeners(signal, 'abort').length === 0) return;
      referee.fail('7: nothing is left behind', "a listener is left on the caller's signal");
    });
  }

  follow(emitter: LockEmitter, wish: Omit<Wish, 'stallTimeoutMs'>): Caller {
    const { stallTimeoutMs } = this.leaseOptions;
    return new Caller(this.world, this.process, { ...wish, stallTimeoutMs }, emitter);
  }

  /** Follows a single acquisition, which must end by its timeout and on a silent etcd. */
  followWait(emitter: LockEmitter, wish: Omit<Wish, 'stallTimeoutMs'>, waits = true): Caller {
    const caller = this.follow(emitter, wish);
    const { timeoutMs, signal } = waits ? this.options : {};
    const late = () => caller.fail('8: nothing hangs or crashes', 'waits beyond its limit');
    const limitMs = Math.min(timeoutMs || Infinity, signal ? this.plan.abortAfterMs! : Infinity);
    const stops = [this.process.expectAnswer(caller.name)];
    if (limitMs < Infinity)
      stops.push(this.world.referee.at(this.process.running(limitMs + 2), late));
    const stop = () => stops.forEach((each) => each());
    emitter.on('acquired', stop).on('failed', stop);
    this.#endWait = stop;
    return caller;
  }

  lock(mode = this.plan.mode, { reentrant = false, waits = true } = {}) {
    const { names } = this.plan;
    const lock = new Lock(this.process.client, names, { ...this.leaseOptions, reentrant });
    return { lock, caller: this.followWait(lock, { names, mode }, waits) };
  }

  semaphore({ waits = true } = {}) {
    const options = { ...this.leaseOptions, permits: this.world.plan.permits };
    const semaphore = new Semaphore(this.process.client, 's', options);
    const wish = { names: ['s'], mode: 'semaphore' } as const;
    return { semaphore, caller: this.followWait(semaphore, wish, waits) };
  }

  /** Works under a hold that is the caller's to release. */
  async use(caller: Caller, hold: Hold<any> | null): Promise<void> {
    if (!hold) return this.world.referee.count('refused try');
    try {
      await work(caller, hold, this.plan.work);
    } finally {
      await this.process.within(RELEASE_MS, 'release()', hold.release());
    }
  }

  /** Works in a callback. Success must mean that the lock was held to the end. */
  async runIn(caller: Caller, run: (fn: (hold: Hold<any>) => unknown) => Promise<unknown>) {
    const { process } = this;
    let mustTellBy = -Infinity;
    await run(async (hold) => {
      await work(caller, hold, this.plan.work);
      const { entries } = caller.term!;
      if (!isForced(entries)) return;
      // Only a release that etcd does not answer in time cannot tell that the entry was removed.
      mustTellBy =
        process.now() + Math.min(hold.remainingMs, timingOf(entries[0]!.ttlMs).releaseMs);
    });
    if (caller.term?.ended?.as !== 'released' || process.now() < mustTellBy - 1) {
      caller.fail('4: a holder is told first', 'was told of success after a loss');
    }
  }

  #explains(error: unknown): boolean {
    const { process, options } = this;
    const troubled = Math.max(process.troubledUntil, process.pausedUntil) >= this.#startedAt;
    if (error instanceof LockUnavailableError) return troubled || options.timeoutMs! < 100;
    if (error instanceof WriteUnknownError) return troubled || process.closing;
    if (error instanceof LockClosedError) return process.closing;
    if (error instanceof LockHeldError) return options.timeoutMs !== undefined;
    const judgedElsewhere = error instanceof LockLostError || error instanceof FencedError;
    return judgedElsewhere || error === WORK_ERROR || error === ABORTED;
  }
}

const FORMS: Record<CallPlan['form'], (call: Call) => Promise<unknown>> = {
  withLock(call) {
    const { lock, caller } = call.lock();
    return call.runIn(caller, (fn) => lock.withLock(fn, { ...call.options, mode: call.plan.mode }));
  },
  async acquire(call) {
    const { lock, caller } = call.lock();
    await call.use(caller, await lock.acquire({ ...call.options, mode: call.plan.mode }));
  },
  async try(call) {
    const { lock, caller } = call.lock(call.plan.mode, { waits: false });
    await call.use(caller, await lock.tryAcquire({ mode: call.plan.mode }));
  },
  reentrant(call) {
    const { mode } = call.plan;
    const { lock, caller } = call.lock(mode, { reentrant: true });
    const helper = new Lock(call.process.client, call.plan.names, { reentrant: true });
    const nest = (fn: (hold: Hold<any>) => unknown) => async (outer: Hold<any>) => {
      const join = () =>
        helper.withLock(
          (inner) => inner === outer || caller.fail('a nested call joins its hold', 'got another'),
          { mode },
        );
      await join();
      // The work can outlast the hold, and the outer call too, by any time.
      const disengage = call.process.engage();
      try {
        await (call.plan.work.heedsSignal ? lock.withLock(fn, { mode }) : fn(outer));
        if (!outer.held) call.world.referee.count('nested call after a loss');
        await join();
      } finally {
        disengage();
      }
    };
    return call.runIn(caller, (fn) => lock.withLock(nest(fn), { ...call.options, mode }));
  },
  withPermit(call) {
    const { semaphore, caller } = call.semaphore();
    return call.runIn(caller, (fn) => semaphore.withPermit(fn, call.options));
  },
  async tryPermit(call) {
    const { semaphore, caller } = call.semaphore({ waits: false });
    await call.use(caller, await semaphore.tryAcquire());
  },
  once: runOnce,
  election: campaign,
  observe,
  partitions: workOnPartitions,
  schedule: runSchedule,
};
