import type { LossReason } from '../errors';
import type { Hold } from '../locks/hold';
import type { Lock } from '../locks/lock';
import { onTerminal, startChild, statusOf, type Child } from './child';
import { Exit, failure } from './failure';
import type { Family, Lineage } from './family';
import { newMarker } from './processes';
import { carryOut, machineNow, Watchdog, type Order } from './watchdog';

const ENDING_SIGNALS: readonly NodeJS.Signals[] = ['SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGTERM'];
const SIGNALS = [...ENDING_SIGNALS, 'SIGUSR1', 'SIGUSR2'] as const;
/** A terminal sends these to the child itself, and to many programs a second means "at once". */
const FROM_KEYS: readonly NodeJS.Signals[] = ['SIGINT', 'SIGQUIT'];

/** For a process that is only finishing the command's output, as `tee` is in `> >(tee log)`. */
const DRAIN_MS = 500;
/** The lock is still held while background processes end, so they need not be hurried. */
const BACKGROUND_GRACE_MS = 5000;

/** Where the hold was lost too, `withLock` reports that in its place. */
const unguarded = () =>
  failure(
    'LOCK_LOST',
    'The lock was given up: the watchdog was killed, or heard of a renewal late.',
  );

export interface JobPlan {
  readonly argv: readonly string[];
  readonly ttlMs: number;
  /** From SIGTERM to SIGKILL. */
  readonly graceMs: number;
  /** How long after its hold has expired the command must have been sent SIGKILL. */
  readonly overrunMs: number;
  /** Whether output counts as progress. */
  readonly watched: boolean;
  /** Whether others hold the lock with it, so that its token would shut no one out. */
  readonly shared: boolean;
  /** Whether processes that the command leaves in the background may outlast the lock. */
  readonly leaveRunning: boolean;
  readonly started: (pid: number, token: number | undefined) => void;
  readonly warn: (message: string) => void;
}

/** A command that runs only while a lock is held. It takes this process's signals until `close`. */
export class Job {
  /** Started before the wait for the lock, so that it is up when the child is. */
  readonly #watchdog = new Watchdog();
  readonly #interruption = new AbortController();
  #child: Child | undefined;
  #running: Promise<void> | undefined;
  #order: Order | undefined;

  constructor(
    private readonly lock: Lock,
    private readonly plan: JobPlan,
  ) {
    for (const signal of SIGNALS) process.on(signal, this.#onSignal);
    lock.on('lost', ({ error }) => this.#onLoss(error.reason));
  }

  /** Aborts when this process is asked to end. */
  get interrupted(): AbortSignal {
    return this.#interruption.signal;
  }

  /** Rejects unless the command succeeds. */
  readonly run = (hold: Hold): Promise<void> => (this.#running = this.#supervise(hold));

  async close(): Promise<void> {
    // `withLock` waits only one TTL after a loss, and the command may take longer to end.
    await this.#running?.catch(() => undefined);
    this.#watchdog.dismiss();
    for (const signal of SIGNALS) process.off(signal, this.#onSignal);
  }

  async #supervise(hold: Hold): Promise<void> {
    const { argv, watched, shared, started } = this.plan;
    const watchdog = this.#watchdog;
    const marker = newMarker();
    const token = shared ? undefined : hold.token;
    hold.signal.throwIfAborted();
    // Before the start, in case this process is killed during it.
    this.#guard(hold, { marker });
    if (watchdog.triggered) throw unguarded();
    const child = (this.#child = await startChild(argv, {
      variables: { FENCING_TOKEN: token?.toString(), LOCK_NAME: hold.name },
      marker,
      onOutput: watched ? hold.progress : undefined,
    }));
    const extend = () => this.#guard(hold, child.family.lineage);
    extend();
    this.lock.on('renewed', extend);
    started(child.pid, token);

    const status = await Promise.race([this.#end(child), watchdog.exited]);
    if (this.#watchdog.triggered) {
      watchdog.trigger();
      await watchdog.exited;
      // Finds no one, unless the watchdog was killed.
      await carryOut(this.#order as Order, child.family);
      throw unguarded();
    }
    watchdog.dismiss();
    if (status) throw new Exit(status);
  }

  /** Has the watchdog stop the command when the hold would expire. */
  #guard(hold: Hold, lineage: Lineage): void {
    const { graceMs, overrunMs } = this.plan;
    const until = machineNow() + hold.remainingMs;
    this.#watchdog.order((this.#order = { lineage, graceMs, until, killBy: until + overrunMs }));
  }

  /** Resolves to the command's exit code once none of its work can overlap the next holder's. */
  async #end({ exited, family }: Child): Promise<number> {
    const { status, signalled } = await exited;
    if (this.#watchdog.triggered) return status;
    // A shell that is cut short leaves its own children at work, and they may be tidying up.
    if (signalled || this.interrupted.aborted) await family.terminate();
    else if (!this.plan.leaveRunning) await this.#endBackground(family);
    return status;
  }

  async #endBackground(family: Family): Promise<void> {
    const left = await family.wait(DRAIN_MS);
    if (left.length === 0 || this.#watchdog.triggered) return;
    this.plan.warn(
      `Ending what the command left in the background (pid ${left.join(', ')}). ` +
        'Have the command wait for it, or give --leave-running.',
    );
    await family.stop(Math.max(this.plan.graceMs, BACKGROUND_GRACE_MS));
    await family.wait(); // For one that this user may not signal.
  }

  #onLoss(reason: LossReason): void {
    if (reason === 'stalled' && this.#order) {
      // A stalled hold's entry is removed a third of the TTL from now.
      const killBy = Math.min(this.#order.killBy, machineNow() + this.plan.ttlMs / 4);
      this.#watchdog.order((this.#order = { ...this.#order, killBy }));
    }
    this.#watchdog.trigger();
  }

  readonly #onSignal = (signal: NodeJS.Signals): void => {
    if (ENDING_SIGNALS.includes(signal) || !this.#child) {
      this.#interruption.abort(new Exit(statusOf(signal)));
    }
    if (!(onTerminal && FROM_KEYS.includes(signal))) this.#child?.signal(signal);
  };
}
