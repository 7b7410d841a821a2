import { onAbort } from '../abort';
import { Alarm, type Clock } from '../clock';
import type { LockUnavailableError } from '../errors';
import type { LinkedList, ListNode } from '../linked-list';
import { StoreError, type Store } from '../store/store';
import type { OutageListener, OutageTimer } from './outage-timer';
import { noAnswerError } from './public-errors';

/** What bounds a call to etcd, besides the client's `unavailableTimeoutMs`. */
export interface RequestOptions {
  /** Rejects with `LockUnavailableError` where there is no result after this long. */
  timeoutMs?: number | undefined;
  /** Rejects with the signal's reason once it aborts. */
  signal?: AbortSignal | undefined;
}

/** @internal What the deadlines of one client share. */
export interface DeadlineContext {
  readonly store: Store;
  readonly clock: Clock;
  readonly outage: OutageTimer;
}

/** Fewer attempts in a row can fail by the ordinary loss of one member after another. */
const MIN_FAILED_ATTEMPTS = 4;

/**
 * @internal
 * All that ends a user's call early: its signal, its timeout, an outage of etcd, the repeated failure
 * of its own requests, and the closing of the client. The call awaits each step through `race`.
 */
export class Deadline implements OutageListener {
  readonly since: number;
  #state: { is: 'running' | 'ended' } | { is: 'failed'; error: unknown } = RUNNING;
  /** The call's own attempts that have failed in a row. */
  #failures: { count: number; readonly since: number; problem: string } | undefined;
  #reject: ((error: unknown) => void) | undefined;
  readonly #outageNode: ListNode<OutageListener>;
  readonly #groupNode: ListNode<Deadline>;
  readonly #alarm: Alarm | undefined;
  readonly #stopListening: (() => void) | undefined;

  /**
   * @param group - Lists this deadline while it runs, so that the client can fail it when it closes.
   * @param timeoutError - Makes the error for the timeout, where the caller knows a better cause.
   */
  constructor(
    private readonly context: DeadlineContext,
    private readonly group: LinkedList<Deadline>,
    { timeoutMs = Infinity, signal }: RequestOptions,
    timeoutError?: () => Error,
  ) {
    this.since = context.outage.runningTime();
    this.#outageNode = context.outage.add(this);
    this.#groupNode = group.push(this);
    if (timeoutMs < Infinity) {
      const { clock } = context;
      this.#alarm = new Alarm(clock, () => this.fail(timeoutError?.() ?? this.noAnswer(timeoutMs)));
      this.#alarm.scheduleAt(clock.now() + timeoutMs);
    }
    if (signal) this.#stopListening = onAbort(signal, () => this.fail(signal.reason));
  }

  /** Whether the caller still waits for a result. */
  get running(): boolean {
    return this.#state.is === 'running';
  }

  /** Settles as `step` does, or rejects as soon as the call fails. For one step at a time. */
  race<T>(step: Promise<T>): Promise<T> {
    return new Promise((resolve, reject) => {
      this.#reject = reject;
      step.then(resolve, reject);
      this.throwIfFailed();
    });
  }

  throwIfFailed(): void {
    if (this.#state.is === 'failed') throw this.#state.error;
  }

  fail(error: unknown): void {
    if (!this.running) return;
    this.end();
    this.#state = { is: 'failed', error };
    this.#reject?.(error);
  }

  /** Stops its timers and listeners. Harmless twice. */
  end(): void {
    if (!this.running) return;
    this.#state = ENDED;
    this.context.outage.remove(this.#outageNode);
    this.group.remove(this.#groupNode);
    this.#alarm?.cancel();
    this.#stopListening?.();
  }

  onOutage(): void {
    this.fail(this.noAnswer(this.context.outage.timeoutMs));
  }

  /**
   * Counts a failure of this call's own request. etcd may answer all else meanwhile, as behind a
   * network that drops only large packets, and then there is no outage to end the call.
   */
  attemptFailed(problem: string): void {
    const { outage } = this.context;
    const now = outage.runningTime();
    const failures = (this.#failures ??= { count: 0, since: now, problem });
    failures.problem = problem;
    if (++failures.count >= MIN_FAILED_ATTEMPTS && now - failures.since >= outage.timeoutMs) {
      this.onOutage();
    }
  }

  attemptSucceeded(): void {
    this.#failures = undefined;
  }

  /** The error for having had no answer for `ms`, with the last failure as its cause. */
  noAnswer(ms: number): LockUnavailableError {
    const { store, outage } = this.context;
    const own = this.#failures && new StoreError('unanswered', this.#failures.problem);
    return noAnswerError(store.hosts, ms, outage.failure ?? own);
  }
}

const RUNNING = { is: 'running' } as const;
const ENDED = { is: 'ended' } as const;
