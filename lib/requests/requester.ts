import type { Clock } from '../clock';
import { LockClosedError, LockUnavailableError } from '../errors';
import { LinkedList } from '../linked-list';
import { retry } from '../store/retry';
import { FAILOVER_MS, failedAs, type KeyValue, type Read, type Store } from '../store/store';
import { Deadline, type DeadlineContext, type RequestOptions } from './deadline';
import { OutageTimer } from './outage-timer';
import { toPublicError } from './public-errors';

/** Sends requests to the store, repeats those that get no answer, and times outages. */
export class Requester implements DeadlineContext {
  readonly outage: OutageTimer;
  readonly #calls = new LinkedList<Deadline>();
  #closed = false;

  constructor(
    readonly store: Store,
    readonly clock: Clock,
    unavailableTimeoutMs: number,
  ) {
    this.outage = new OutageTimer(clock, unavailableTimeoutMs);
  }

  /** Makes one attempt at something that takes a majority, and notes whether etcd answered. */
  async attempt<T>(request: (store: Store) => Promise<T>): Promise<T> {
    this.outage.sent();
    try {
      const result = await request(this.store);
      this.outage.answered();
      return result;
    } catch (error) {
      if (failedAs(error, 'unanswered')) this.outage.unanswered(error as Error);
      else this.outage.answered();
      throw error;
    }
  }

  /** Repeats an unanswered request in the background, for as long as it is `wanted`. */
  retryWhile<T>(request: (store: Store) => Promise<T>, wanted: () => boolean): Promise<T> {
    return retry(
      () => this.attempt(request),
      (error) => failedAs(error, 'unanswered') && !this.#closed && wanted(),
    );
  }

  /** Repeats an unanswered request for a user's call, until that call's deadline. */
  call<T>(
    request: (store: Store, failoverMs: number) => Promise<T>,
    signal?: AbortSignal,
  ): Promise<T> {
    return this.withDeadline({ signal }, (deadline) => this.retryUntil(deadline, request));
  }

  /** A user's call for a page of keys, which is too large to share a transaction with others. */
  async read(reads: readonly Read[], signal?: AbortSignal): Promise<(readonly KeyValue[])[]> {
    const txn = { when: [], success: reads, failure: [] };
    const { results } = await this.call((store, failoverMs) => store.txn(txn, failoverMs), signal);
    return results.map(({ kvs }) => kvs);
  }

  /** Repeats an unanswered request, and counts each failure towards the deadline. */
  retryUntil<T>(
    deadline: Deadline,
    request: (store: Store, failoverMs: number) => Promise<T>,
  ): Promise<T> {
    const attempt = (store: Store) =>
      request(store, FAILOVER_MS).catch((error: unknown) => {
        if (failedAs(error, 'unanswered')) deadline.attemptFailed((error as Error).message);
        throw error;
      });
    return this.retryWhile(attempt, () => deadline.running);
  }

  /** Awaits `work` for a user's call, until that call's deadline. Rejects with a public error. */
  async withDeadline<T>(
    options: RequestOptions,
    work: (deadline: Deadline) => Promise<T>,
  ): Promise<T> {
    if (this.#closed) throw new LockClosedError();
    options.signal?.throwIfAborted();
    const deadline = new Deadline(this, this.#calls, options);
    try {
      return await deadline.race(work(deadline));
    } catch (error) {
      throw toPublicError(this.store.hosts, error);
    } finally {
      deadline.end();
    }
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
        const everAnswered = this.outage.lastAnswerAt > -Infinity;
        if (!(everAnswered && error instanceof LockUnavailableError)) throw error;
        if (!this.outage.silent && !failedAs(error.cause, 'unanswered')) throw error;
      }
    }
  }

  close(): void {
    this.#closed = true;
    for (const deadline of this.#calls.toArray()) deadline.fail(new LockClosedError());
    this.store.close();
  }
}
