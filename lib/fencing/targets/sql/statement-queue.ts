import { untilAborted } from '../../../abort';
import { systemClock } from '../../../clock';
import { WriteMisuseError } from '../../errors';
import type { Run } from './database';
import type { Dialect } from './dialects/dialect';
import { endedEarly, kindOf, usedTooLate, wouldEndTransaction } from './errors';

export interface QueueOptions {
  readonly run: Run;
  readonly dialect: Dialect;
  /** How long the connection may be idle before it is pinged. */
  readonly pingAfterMs: number;
  /** The longest pause between two statements, after which `onHung` is called in place of a ping. */
  readonly maxPauseMs: number;
  readonly onHung: () => void;
  readonly progress: () => void;
  /** Aborts once the write is given up. */
  readonly abandoned: AbortSignal;
}

const ignore = (): void => undefined;

/**
 * The statements of one write's callback. They go one at a time, so that none is on its way when
 * another ends the transaction. Pings fill the pauses, so that the server's idle timeout ends the
 * write of a frozen process only.
 */
export class StatementQueue {
  /** Why the transaction cannot commit, whatever the callback makes of the error. */
  fatal: { readonly error: unknown } | undefined;
  /** Set by any failure or refusal, which may have ended the transaction or the connection. */
  isInDoubt = false;
  readonly #options: QueueOptions;
  readonly #pingTimer: NodeJS.Timeout;
  #closed = false;
  #pending = 0;
  #pausedAt = systemClock.now();
  #last: Promise<void> = Promise.resolve();

  constructor(options: QueueOptions) {
    this.#options = options;
    this.#pingTimer = setTimeout(() => this.#ping(), options.pingAfterMs).unref();
  }

  /** Throws where `sql` must not be sent. */
  admit(sql: string): void {
    if (this.#closed) throw usedTooLate();
    this.#refuseEnding(sql);
  }

  async send<T>(sql: string, execute: () => PromiseLike<T>): Promise<T> {
    if (this.#closed) throw usedTooLate();
    const { abandoned, progress } = this.#options;
    try {
      const result = await untilAborted(
        this.#enqueue(() => this.#execute(sql, execute)),
        abandoned,
      );
      progress();
      return result;
    } catch (error) {
      // Not the signal's reason, which others share: Knex rewrites the message of what it catches.
      throw abandoned.aborted ? usedTooLate() : error;
    } finally {
      this.#pausedAt = systemClock.now();
    }
  }

  /** Resolves once every statement so far has ended. */
  drained(): Promise<void> {
    return this.#last;
  }

  /** Refuses new statements. Those in the queue still run, unless the write is abandoned. */
  close(): void {
    this.#closed = true;
    clearTimeout(this.#pingTimer);
  }

  #enqueue<T>(step: () => Promise<T>): Promise<T> {
    this.#pending++;
    const result = this.#last.then(step);
    this.#last = result
      .then(ignore, () => void (this.isInDoubt = true))
      .then(() => {
        if (--this.#pending === 0 && !this.#closed) this.#pingTimer.refresh();
      });
    return result;
  }

  #ping(): void {
    const { run, dialect, maxPauseMs, onHung } = this.#options;
    if (this.#pending > 0) return;
    if (systemClock.now() - this.#pausedAt > maxPauseMs) onHung();
    else void this.#enqueue(() => run([dialect.ping]));
  }

  #refuseEnding(sql: string): void {
    const keyword = this.#options.dialect.endingIn(sql);
    if (keyword) this.fatal ??= { error: wouldEndTransaction(keyword.toUpperCase()) };
    if (!this.fatal) return;
    this.isInDoubt = true;
    throw this.fatal.error;
  }

  async #execute<T>(sql: string, execute: () => PromiseLike<T>): Promise<T> {
    const { run, dialect, abandoned } = this.#options;
    this.#refuseEnding(sql);
    abandoned.throwIfAborted();
    const hasEnded = await dialect.watch(sql, run).catch((error: unknown) => {
      if (error instanceof WriteMisuseError) this.fatal ??= { error };
      throw error;
    });
    abandoned.throwIfAborted();

    let failure: { error: unknown } | undefined;
    try {
      return await execute();
    } catch (error) {
      failure = { error };
      throw error;
    } finally {
      // Were the transaction over, the next statement would run with no fence.
      await hasEnded(failure !== undefined).then(
        (ended) => ended && this.#noteEnd(failure?.error),
        (error: unknown) => {
          if (kindOf(error) === 'ended') this.#noteEnd(failure?.error);
          else this.fatal ??= failure ?? { error };
        },
      );
      if (this.fatal) this.isInDoubt = true;
    }
  }

  #noteEnd(cause: unknown): void {
    this.fatal ??= { error: kindOf(cause) === 'conflict' ? cause : endedEarly(cause) };
  }
}
