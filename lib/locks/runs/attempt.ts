import { inspect } from 'node:util';
import { onAbort } from '../../abort';
import { LockLostError, quote, WriteUnknownError } from '../../errors';
import type { LockConfig } from '../config';
import type { LockHold } from '../lock-hold';
import type { AttemptRecord } from './record-formats';
import { NO_RECORD } from './run-records';
import type { RecordChange, RunKeys, RunStatus, UpdateOptions } from './run-records';

/** What differs between a run of `runOnce` and a run of a schedule. */
export interface RunPolicy {
  /** How long a record of success is kept. */
  readonly keepMs: number;
  /** How long the record of a run is kept while it is under way or interrupted. */
  readonly keepUnfinishedMs: number;
  /** What becomes of a run whose attempt of this number has just failed. */
  afterFailure(attempts: number): Pick<AttemptRecord, 'state' | 'retryAt'> & { keepMs: number };
  /** Called once a failure is on record. */
  onFailure?(record: AttemptRecord, error: unknown): void;
}

const MAX_ERROR_LENGTH = 1000;
/** An ending that is not on record by then looks like a crash. */
const ENDING_TIMEOUT_MS = 10_000;

function describeError(error: unknown): string {
  if (typeof error === 'string') return error.slice(0, MAX_ERROR_LENGTH);
  if (!(error instanceof Error)) return describeError(inspect(error));
  if (error.message) return describeError(String(error));
  // Without a message, its fields say what happened: a system error's code, or a command's status.
  const fields = Object.entries(error).filter(([, value]) => value !== undefined);
  return describeError(`${error.name} ${inspect(Object.fromEntries(fields))}`);
}

/** One attempt at a run, under a hold. It keeps the run's records from its start to its ending. */
export class Attempt {
  readonly #keys: RunKeys;
  #status = NO_RECORD;
  /** The writes go one at a time, in the order in which they were asked for. */
  #lastWrite: Promise<unknown> = Promise.resolve();
  #success: Promise<boolean> | undefined;

  constructor(
    private readonly config: LockConfig,
    private readonly hold: LockHold,
    private readonly runId: string,
    private readonly policy: RunPolicy,
  ) {
    this.#keys = config.context.runRecords.keysOf(config.names, runId);
  }

  /**
   * Whether the work returned and is on record, which stands whatever becomes of the hold afterwards.
   * Rejects where etcd did not say.
   */
  async recorded(): Promise<boolean> {
    return (await this.#success) ?? false;
  }

  /** Reads what earlier attempts have left. It comes before any other call. */
  async read(): Promise<RunStatus> {
    const { signal } = this.hold;
    const reading = this.config.context.runRecords.read(this.#keys, { signal });
    return (this.#status = await this.withoutStalling(reading));
  }

  /** Records the start, calls `work`, and records how it ended. Settles as `work` does. */
  async make<T>(work: (record: AttemptRecord) => T): Promise<Awaited<T>> {
    const { hold } = this;
    const record = await this.#start();
    let ending: Promise<unknown> | undefined;
    // The work may never return, so an abort is recorded as it happens.
    const stopListening = onAbort(hold.signal, () => {
      const { loss } = hold;
      const failed = loss && loss.reason !== 'closed';
      ending = this.#end(failed ? this.#fail(record, loss) : this.#interrupt(record));
    });
    try {
      hold.signal.throwIfAborted();
      const value = await work(record);
      if (!hold.checkHeld()) {
        if (hold.loss) return value;
        throw new LockLostError(hold.name, 'released', { completed: true, value });
      }
      // A job that returns after an abort may have stopped half way.
      hold.signal.throwIfAborted();
      stopListening();
      this.#success = this.#succeed(record);
      await this.withoutStalling(this.#success).catch(() => undefined);
      return value;
    } catch (error) {
      stopListening();
      ending ??= this.#end(this.#fail(record, error));
      await this.withoutStalling(ending).catch(() => undefined);
      throw error;
    } finally {
      stopListening();
    }
  }

  /** Stores a value for later attempts, on condition that the hold's entry is still in etcd. */
  async save(checkpoint: unknown): Promise<void> {
    this.hold.throwIfLost();
    if (this.#success) throw new LockLostError(this.hold.name, 'released');
    await this.#writeUnderHold((record) => record && { ...record, checkpoint });
  }

  /** Records the failure of an earlier attempt, whose holder left no word of how it ended. */
  async recordCrash(attempt: AttemptRecord): Promise<void> {
    const error = new Error(`Holder ${quote(attempt.holder ?? '')} crashed or lost the lock.`);
    await this.withoutStalling(this.#fail(attempt, error, Infinity));
  }

  /** Records that an attempt has failed, unless its ending or a later attempt is on record. */
  async #fail(
    attempt: AttemptRecord,
    error: unknown,
    timeoutMs = ENDING_TIMEOUT_MS,
  ): Promise<void> {
    const { keepMs, ...outcome } = this.policy.afterFailure(attempt.attempts);
    const ending = { ...outcome, error: describeError(error) };
    const record = await this.#writeEnding(attempt, ending, { keepMs, timeoutMs });
    if (record) this.policy.onFailure?.(record, error);
  }

  #interrupt(attempt: AttemptRecord): Promise<unknown> {
    const options = { keepMs: this.policy.keepUnfinishedMs, timeoutMs: ENDING_TIMEOUT_MS };
    return this.#writeEnding(attempt, { state: 'interrupted' }, options);
  }

  #start(): Promise<AttemptRecord> {
    const { holder } = this.config.context;
    return this.#writeUnderHold((last) => ({
      state: 'running',
      // An attempt that was interrupted does not count, so this one takes its number.
      attempts: (last?.attempts ?? 0) + (last?.state === 'interrupted' ? 0 : 1),
      holder,
      token: this.hold.token,
      startedAt: Date.now(),
      error: last?.error,
      checkpoint: last?.checkpoint,
    }));
  }

  /** Resolves to whether the run is now on record. Where it is not, the hold is lost. */
  async #succeed({ holder, token, attempts, startedAt, error }: AttemptRecord): Promise<boolean> {
    const { name, context } = this.config;
    const record = { holder, token, completedAt: Date.now(), startedAt, attempts, error };
    const added = await this.#inOrder(() =>
      context.runRecords.addSuccess(this.#keys, record, this.hold, this.policy.keepMs),
    ).catch((cause: unknown) => {
      const run = `run ${quote(this.runId)} of lock ${quote(name)}`;
      const detail = `the record of ${run}, whose work is complete but may be run again`;
      throw new WriteUnknownError(detail, { cause });
    });
    if (!added) this.hold.lose('revoked');
    return added;
  }

  /** Sees the write of an ending through in the background. If it fails, the job's own error stands. */
  #end(writing: Promise<unknown>): Promise<unknown> {
    return this.config.context.finishBeforeClose(writing).catch(() => undefined);
  }

  /** It needs no hold, since it replaces only the record of that same attempt. */
  #writeEnding({ token }: AttemptRecord, ending: Partial<AttemptRecord>, options: UpdateOptions) {
    const endedAt = Date.now();
    const change: RecordChange = (record) =>
      record?.state === 'running' && record.token === token
        ? { ...record, ...ending, endedAt }
        : undefined;
    return this.#write(change, options);
  }

  async #writeUnderHold(change: RecordChange): Promise<AttemptRecord> {
    const { hold, policy } = this;
    hold.throwIfLost();
    const writing = this.#write(change, { hold, keepMs: policy.keepUnfinishedMs });
    const record = await this.withoutStalling(writing);
    if (record) return record;
    hold.lose('revoked');
    throw hold.loss ?? new LockLostError(hold.name, 'released');
  }

  /** Resolves to the new record, or to undefined where none was written. */
  #write(change: RecordChange, options: UpdateOptions): Promise<AttemptRecord | undefined> {
    const { runRecords } = this.config.context;
    return this.#inOrder(async () => {
      const result = await runRecords.update(this.#keys, this.#status, change, options);
      this.#status = result.status;
      return result.written ? result.status.attempt : undefined;
    });
  }

  #inOrder<T>(write: () => Promise<T>): Promise<T> {
    return (this.#lastWrite = this.#lastWrite.then(write, write));
  }

  /** Waiting for etcd is not a stall of the caller's work, so such a step has no limit. */
  withoutStalling<T>(step: Promise<T>): Promise<T> {
    step.catch(() => undefined); // `waitFor` does not look at it where the hold has ended.
    return this.hold.waitFor(step, Infinity);
  }
}
