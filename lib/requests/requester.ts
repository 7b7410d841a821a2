import { onAbort } from '../abort';
import { Alarm, type Clock } from '../clock';
import {
  LockClosedError,
  LockClusterError,
  LockDeniedError,
  LockUnavailableError,
} from '../errors';
import { Line, type Place } from '../line';
import { retry } from '../store/retry';
import {
  FAILOVER_MS,
  failedAs,
  StoreError,
  type Read,
  type KeyValue,
  type Store,
} from '../store/store';

/** Someone who waits on etcd, and is told when it has been silent for too long. */
export interface Caller {
  readonly startedAt: number;
  /** Must dismiss the caller before it returns. */
  fail(error: unknown): void;
}

/** An alarm this late shows that the process was paused, which says nothing about etcd. */
const PAUSE_MS = 1000;

/** The way to the store: it retries, times outages, and turns failures into the public errors. */
export class Requester {
  /** How long a caller waits for an answer. */
  readonly patienceMs: number;
  readonly #callers = new Line<Caller>();
  readonly #alarm: Alarm;
  /** When the first attempt since the last answer was made. */
  #silentSince = Infinity;
  /** Why the last attempt failed, until one is answered. */
  #failure: Error | undefined;
  #reached = false;
  #closed = false;

  constructor(
    readonly store: Store,
    readonly clock: Clock,
    unavailableTimeoutMs: number,
  ) {
    // An alarm for `Infinity` sets no timer, and the process would exit between two attempts.
    this.patienceMs = Math.min(unavailableTimeoutMs, Number.MAX_SAFE_INTEGER);
    this.#alarm = new Alarm(clock, () => this.#giveUp());
  }

  /** Whether the last attempt went unanswered. */
  get down(): boolean {
    return this.#failure !== undefined;
  }

  /** Runs one attempt at something that takes a majority, and notes whether etcd answered. */
  async attempt<T>(call: (store: Store) => Promise<T>): Promise<T> {
    if (this.#silentSince === Infinity) this.#setSilence(this.clock.now());
    try {
      const result = await call(this.store);
      this.#answered();
      return result;
    } catch (error) {
      if (failedAs(error, 'unanswered')) this.#failure = error as Error;
      else this.#answered();
      throw error;
    }
  }

  /** Repeats an unanswered attempt in the background, for as long as it is `wanted`. */
  retryWhile<T>(call: (store: Store) => Promise<T>, wanted: () => boolean): Promise<T> {
    return retry(
      () => this.attempt(call),
      (error) => failedAs(error, 'unanswered') && !this.#closed && wanted(),
    );
  }

  /** Repeats an unanswered attempt for a user's call, and rejects with a public error. */
  call<T>(call: (store: Store, timeoutMs: number) => Promise<T>, signal?: AbortSignal): Promise<T> {
    return this.serve(
      (wanted) => this.retryWhile((store) => call(store, FAILOVER_MS), wanted),
      signal,
    );
  }

  /** Awaits `work` for a user, who stops wanting it at an abort, a long silence or the close. */
  serve<T>(work: (wanted: () => boolean) => Promise<T>, signal?: AbortSignal): Promise<T> {
    return new Promise<T>((resolve, reject) => {
      if (this.#closed) throw new LockClosedError();
      signal?.throwIfAborted();
      let wanted = true;
      const end = () => {
        wanted = false;
        stopListening?.();
        this.dismiss(place);
      };
      const fail = (error: unknown) => {
        end();
        reject(error);
      };
      const stopListening = signal && onAbort(signal, () => fail(signal.reason));
      const place = this.attend({ startedAt: this.clock.now(), fail });
      work(() => wanted)
        .finally(end)
        .then(resolve, (error: unknown) => reject(this.explain(error)));
    });
  }

  /** A user's call for the rows of each read, all at one revision. */
  async read(reads: readonly Read[], signal?: AbortSignal): Promise<(readonly KeyValue[])[]> {
    const txn = { when: [], success: reads, failure: [] };
    const { results } = await this.call((store, timeoutMs) => store.txn(txn, timeoutMs), signal);
    return results.map(({ rows }) => rows);
  }

  /**
   * Repeats a call that gave up on a silent etcd, however long the outage. Where etcd has never
   * answered, the address is more likely wrong than etcd down, and the error stands.
   */
  async retryThroughOutages<T>(call: () => Promise<T>): Promise<T> {
    for (;;) {
      try {
        return await call();
      } catch (error) {
        if (!(this.#reached && error instanceof LockUnavailableError)) throw error;
        if (this.#silentSince === Infinity && !failedAs(error.cause, 'unanswered')) throw error;
      }
    }
  }

  attend(caller: Caller): Place<Caller> {
    if (this.#silentSince !== Infinity) this.#alarm.ringBy(this.#deadlineOf(caller));
    return this.#callers.join(caller);
  }

  dismiss(place: Place<Caller>): void {
    this.#callers.leave(place);
    if (!this.#callers.front) this.#alarm.cancel();
  }

  /** Everyone who waits on etcd now. */
  callers(): Caller[] {
    return this.#callers.toArray();
  }

  /** The error for a caller who has waited `ms` for an answer. */
  unavailable(ms: number, cause = this.#failure): LockUnavailableError {
    const problem =
      `gave no answer, or had no majority, for ${ms} ms${cause ? ` (${cause.message})` : ''}. ` +
      'Check that it is running and can be reached, and that both sides use TLS or neither does.';
    return new LockUnavailableError(this.store.hosts, problem, cause && { cause });
  }

  /** The public error for a store's failure. Any other error is returned as it is. */
  explain(cause: unknown): unknown {
    if (!(cause instanceof StoreError)) return cause;
    switch (cause.failure) {
      case 'closed':
        return new LockClosedError();
      case 'denied':
        return new LockDeniedError(cause.message, { cause });
      case 'unsafe':
        return new LockClusterError(cause.message, { cause });
      case 'no-space': {
        const problem =
          'is out of space. Compact and defragment it, then disarm its NOSPACE alarm.';
        return new LockUnavailableError(this.store.hosts, problem, { cause });
      }
      case 'too-large':
        return new RangeError(`The request is too large for etcd (${cause.message}).`, { cause });
      default:
        return new LockUnavailableError(this.store.hosts, `failed (${cause.message}).`, { cause });
    }
  }

  close(): void {
    this.#closed = true;
    for (const caller of this.callers()) caller.fail(new LockClosedError());
    this.store.close();
  }

  #answered(): void {
    this.#reached = true;
    this.#silentSince = Infinity;
    this.#failure = undefined;
  }

  #setSilence(since: number): void {
    this.#silentSince = since;
    if (this.#callers.front) this.#alarm.ringBy(since + this.patienceMs);
  }

  #deadlineOf(caller: Caller): number {
    return Math.max(this.#silentSince, caller.startedAt) + this.patienceMs;
  }

  /** Callers are in order of arrival, and so of deadline. */
  #giveUp(): void {
    const now = this.clock.now();
    for (let caller; (caller = this.#callers.front);) {
      const deadline = this.#deadlineOf(caller);
      if (now < deadline) return this.#alarm.ringBy(deadline);
      if (now > deadline + PAUSE_MS) return this.#setSilence(now);
      caller.fail(this.unavailable(this.patienceMs));
    }
  }
}
