import { inspect } from 'node:util';
import { untilAborted } from '../abort';
import { checkOptions, checkSignal, checkText, checkType } from '../arguments';
import type { Timer } from '../clock';
import { checkRequestOptions } from '../locks/call-options';
import { contextOf, type LockClient } from '../locks/client';
import { limitEvents, LOCK_EVENTS, LockEmitter } from '../locks/events';
import type { Hold } from '../locks/hold';
import { logForm } from '../locks/log-form';
import type { RequestOptions } from '../requests/deadline';
import { attemptOwedRun, type Job, type ScheduledRun } from './owed-run';
import { Planner } from './planner';
import { scheduleConfigOf, type ScheduleConfig, type ScheduleOptions } from './schedule-config';
import { announceSkew, SCHEDULE_EVENTS, type ScheduleEvents } from './schedule-events';
import { retryRun } from './schedule-state';
import { SharedClock } from './shared-clock';

/** How long a replica takes part in a schedule. */
export interface ScheduleRunOptions {
  /** Ends `run`, without an error. It aborts `hold.signal` of an attempt that is under way. */
  signal?: AbortSignal | undefined;
}

/** An idle replica looks this often for a run to retry, a new timing or a corrected clock. */
const LOOK_AGAIN_MS = 30_000;

/** A job that is due at set times. Each run is owed until it has succeeded or used its attempts. */
export class Schedule extends LockEmitter<ScheduleEvents> {
  readonly #config: ScheduleConfig;
  #skewed = false;

  /** Checks the options and does no I/O. */
  constructor(client: LockClient, name: string, options: ScheduleOptions) {
    super();
    this.#config = scheduleConfigOf(this, contextOf(client), name, options);
  }

  get name(): string {
    return this.#config.name;
  }

  /**
   * Makes the runs that are owed, in turn with every other replica that calls this. It lasts through
   * failed jobs and outages of etcd, and resolves once its signal aborts or the client closes.
   */
  async run<Checkpoint = unknown>(
    fn: (hold: Hold, run: ScheduledRun<Checkpoint>) => unknown,
    options: ScheduleRunOptions = {},
  ): Promise<void> {
    checkType('The callback of run', fn, 'function');
    checkOptions('run', options, ['signal']);
    checkSignal(options.signal);
    const { context } = this.#config;
    context.closing.throwIfAborted();
    const { signal, end } = context.untilClosing(options.signal);
    const planner = new Planner(this.#config, signal);
    const stopVoting = SharedClock.of(context).keepVoting();
    try {
      for (;;) {
        await context.requester.retryThroughOutages(() => this.#step(planner, fn as Job, signal));
      }
    } catch (error) {
      if (!signal.aborted) throw error;
    } finally {
      stopVoting();
      end();
    }
  }

  /**
   * Makes a run that has failed or was skipped owed again, with all its attempts and its checkpoint.
   * A replica that is idle starts it within 30 seconds.
   */
  async retry(runId: string, options: RequestOptions = {}): Promise<void> {
    const { context, name } = this.#config;
    await retryRun(context, name, checkText('runId', runId), checkRequestOptions('retry', options));
  }

  /** @internal */
  [inspect.custom](): string {
    const { name, dueTimes, catchUp, attempts } = this.#config;
    return logForm('Schedule', { name, ...dueTimes.timing, catchUp, attempts });
  }

  async #step(planner: Planner, job: Job, signal: AbortSignal): Promise<void> {
    const config = this.#config;
    const time = await SharedClock.of(config.context).read(signal);
    if (time.aheadMs !== 0 && !this.#skewed) announceSkew(this, config.name, time.aheadMs);
    this.#skewed = time.aheadMs !== 0;
    const step = await planner.next(time);
    if (step.is === 'attempt')
      await attemptOwedRun(config, { dueAt: step.dueAt, time, job }, signal);
    if (step.is === 'wait') await this.#sleep(step.until - time.now(), signal);
  }

  async #sleep(ms: number, signal: AbortSignal): Promise<void> {
    const { clock } = this.#config.context.queues;
    let timer: Timer | undefined;
    const rung = new Promise<void>(
      (ring) => (timer = clock.after(Math.min(ms, LOOK_AGAIN_MS), ring)),
    );
    await untilAborted(rung, signal).finally(() => timer?.cancel());
  }
}
limitEvents(Schedule.prototype, [...LOCK_EVENTS, ...SCHEDULE_EVENTS]);
