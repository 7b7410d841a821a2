import { Alarm } from '../clock';
import { LockLostError, LockUnavailableError } from '../errors';
import { acquireHold } from '../locks/acquire-hold';
import type { LockConfig } from '../locks/config';
import type { Hold } from '../locks/hold';
import type { LockHold } from '../locks/lock-hold';
import { runUnderHold } from '../locks/run-under-hold';
import { EXCLUSIVE } from '../queue/mode';
import { readNewest } from '../queue/reads';
import { Backoff, RETRY_MS } from './backoff';
import { followQueues } from '../locks/follow-queues';

/** What a worker wants of one partition. `reason` is what `hold.signal` aborts with. */
export type Goal =
  | { readonly is: 'own' }
  /** The callback runs on until another worker is queued for the lock. */
  | { readonly is: 'hand-over'; readonly reason: unknown }
  | { readonly is: 'stop'; readonly reason: unknown };

/** What a runner needs from its worker. */
export interface Task {
  readonly config: LockConfig<string>;
  readonly graceMs: number;
  work(hold: Hold): unknown;
  /** The callback ended unasked, or failed. `error` is undefined where it returned. */
  onExit(error: unknown, restartInMs: number | undefined): void;
  /** etcd has refused something in a way that waiting will not mend. */
  onRefusal(error: unknown): void;
}

/** How one attempt to own the partition ended. */
type Outcome =
  /** As the goal asked. */
  | { readonly is: 'stopped' }
  | { readonly is: 'exited'; readonly error: unknown }
  /** etcd is out of space. That must not cost the worker the partitions that it has. */
  | { readonly is: 'unavailable' };

const STOPPED: Outcome = { is: 'stopped' };

/** Takes one partition's lock and runs its callback, for as long as the worker should own it. */
export class PartitionRunner {
  readonly #task: Task;
  #goal: Goal = { is: 'stop', reason: undefined };
  /** Set by each step, to what that step does about a new goal. */
  #onGoal: (() => void) | undefined;
  #running: Promise<void> | undefined;

  constructor(task: Task) {
    this.#task = task;
  }

  shouldOwn(): boolean {
    return this.#goal.is === 'own';
  }

  pursue(goal: Goal): void {
    this.#goal = goal;
    this.#onGoal?.();
    if (this.shouldOwn()) this.#running ??= this.#run();
  }

  /** Resolves once it neither holds the lock nor waits for it. Never rejects. */
  async whenIdle(): Promise<void> {
    await this.#running;
  }

  async #run(): Promise<void> {
    const { clock } = this.#task.config.context.requester;
    const backoff = new Backoff(clock);
    try {
      while (this.shouldOwn()) {
        const outcome = await this.#ownOnce(backoff);
        if (outcome.is === 'stopped') continue;
        const delayMs = outcome.is === 'exited' ? backoff.nextDelayMs() : RETRY_MS;
        if (outcome.is === 'exited') {
          this.#task.onExit(outcome.error, this.shouldOwn() ? delayMs : undefined);
        }
        await this.#whileOwning((signal) => backoff.wait(delayMs, signal));
      }
    } catch (error) {
      this.#task.onRefusal(error);
    }
    this.#running = undefined;
  }

  async #ownOnce(backoff: Backoff): Promise<Outcome> {
    let hold: LockHold<string> | undefined;
    try {
      hold = await this.#whileOwning((signal) => this.#acquire(signal));
    } catch (error) {
      if (error instanceof LockUnavailableError) return { is: 'unavailable' };
      throw error;
    }
    // The goal can change between the grant and this step.
    if (!hold || hold.aborted || !this.shouldOwn()) {
      await hold?.release();
      return STOPPED;
    }
    return await backoff.time(this.#work(hold));
  }

  /** Runs a step, which is aborted and gives undefined once the partition is no longer wanted. */
  async #whileOwning<T>(step: (signal: AbortSignal) => Promise<T>): Promise<T | undefined> {
    if (!this.shouldOwn()) return undefined;
    const unwanted = new AbortController();
    this.#onGoal = () => {
      if (!this.shouldOwn()) unwanted.abort();
    };
    try {
      return await step(unwanted.signal);
    } catch (error) {
      if (unwanted.signal.aborted) return undefined;
      throw error;
    } finally {
      this.#onGoal = undefined;
    }
  }

  #acquire(signal: AbortSignal): Promise<LockHold<string>> {
    const { config } = this.#task;
    return config.context.requester.retryThroughOutages(() =>
      acquireHold(config, EXCLUSIVE, { signal }),
    );
  }

  /** Runs the callback, stops it when the goal says so, and releases. */
  async #work(hold: LockHold<string>): Promise<Outcome> {
    const { config, graceMs } = this.#task;
    const { clock } = config.context.requester;
    let asked: { reason: unknown } | undefined;
    let waiting: AbortController | undefined;
    const grace = new Alarm(clock, () => {
      const cause = `The callback was still running ${graceMs} ms after hold.signal had aborted.`;
      hold.lose('revoked', new Error(`${cause} Return sooner, or raise graceMs.`));
      void hold.release();
    });
    const askToStop = (reason: unknown) => {
      asked ??= { reason };
      grace.scheduleAt(clock.now() + graceMs);
      hold.abort(reason);
    };
    this.#onGoal = () => {
      const goal = this.#goal;
      waiting?.abort();
      if (goal.is === 'stop') askToStop(goal.reason);
      if (goal.is !== 'hand-over' || asked) return;
      const { signal } = (waiting = new AbortController());
      this.#untilSuccessor(hold, signal).then(
        () => signal.aborted || askToStop(goal.reason),
        (error: unknown) => signal.aborted || this.#task.onRefusal(error),
      );
    };
    // A callback that releases the hold itself must end too, or the partition would have no owner.
    hold.whenEnded().then(
      () => hold.abort(new LockLostError(hold.name, 'released')),
      () => undefined,
    );

    try {
      return await runUnderHold(config, hold, async (): Promise<Outcome> => {
        await this.#task.work(hold.facade);
        return asked ? STOPPED : { is: 'exited', error: undefined };
      });
    } catch (error) {
      return asked && isAbortBy(asked.reason, error) ? STOPPED : { is: 'exited', error };
    } finally {
      this.#onGoal = undefined;
      waiting?.abort();
      grace.cancel();
    }
  }

  async #untilSuccessor({ name, token }: LockHold<string>, signal: AbortSignal): Promise<void> {
    const { context } = this.#task.config;
    const reads = [readNewest(context.keys.queue(name), 1)];
    for await (const [[newest] = []] of followQueues(context, reads, { signal })) {
      if (newest && newest.createRevision > token) return;
    }
  }
}

/** Node's own functions reject with an `AbortError` whose cause is the signal's reason. */
function isAbortBy(reason: unknown, error: unknown): boolean {
  const { name, cause } = Object(error) as Partial<Error>;
  return error === reason || (name === 'AbortError' && (cause === reason || cause === undefined));
}
