import { onAbort, untilAborted } from '../../../abort';
import { LockError, WriteUnknownError } from '../../../errors';
import { USUAL_STALL_TIMEOUT_MS } from '../../../lease/progress-gate';
import { WriteMisuseError } from '../../errors';
import type { Call } from '../../target';
import { awaitReply } from '../reply';
import type { Connection, Guard, Run } from './database';
import { type Boundaries, MARK, RELEASE_MARK } from './dialects/dialect';
import { endedEarly, kindOf, pausedTooLong, wouldEndTransaction } from './errors';
import type { RaisedFence } from './fences';
import { type FenceTable, rollBack } from './own-transaction';
import { StatementQueue } from './statement-queue';

/** What one write is to do. */
export interface WriteRequest<Tx> {
  readonly fence: RaisedFence;
  /** Is given the rows of the check, and throws to refuse the write. */
  readonly accept: (rows: readonly unknown[]) => void;
  readonly callback: (tx: Tx) => unknown;
}

/** How far a write has got. In `returned`, its callback has, and the ORM's hooks may still run. */
type Stage = 'checking' | 'working' | 'returned' | 'committing' | 'committed';

// The statements with which ORMs begin and end a transaction.
const BEGIN = /^(begin|start transaction);?$/i;
const CHARACTERISTIC = /^set transaction isolation level [a-z ]+;?$/i;
const COMMIT = /^commit;?$/i;
const ROLLBACK = /^rollback;?$/i;

/** One attempt at a write. It rejects with `WriteUnknownError` unless it is sure of the outcome. */
export class WriteTransaction<Tx> {
  stage: Stage = 'checking';
  /** Set where the connection died before the commit: how long the transaction had been open. */
  disconnectedAfterMs: number | undefined;
  readonly #table: FenceTable<Tx>;
  readonly #request: WriteRequest<Tx>;
  readonly #call: Call;
  readonly #abandoned = new AbortController();
  readonly #characteristics: string[] = [];
  #used = false;
  #begun: { boundaries: Boundaries; at: number; checked: Promise<StatementQueue> } | undefined;
  #queue: StatementQueue | undefined;
  #commitSent: Promise<void> | undefined;
  /** Kept here, since an ORM may hide an error, or throw that of its rollback in its place. */
  #failure: { error: unknown } | undefined;
  #value: unknown;

  constructor(table: FenceTable<Tx>, request: WriteRequest<Tx>, call: Call) {
    this.#table = table;
    this.#request = request;
    this.#call = call;
  }

  async run(): Promise<unknown> {
    const { signal } = this.#call;
    const outcome = this.#outcome();
    try {
      return await untilAborted(outcome, signal).catch((error: unknown) => {
        if (!this.#mayHaveCommitted) throw error;
        return awaitReply(outcome, signal);
      });
    } finally {
      if (signal.aborted) this.#abandoned.abort(signal.reason);
    }
  }

  get #mayHaveCommitted(): boolean {
    return this.stage === 'committing' || this.stage === 'committed';
  }

  async #outcome(): Promise<unknown> {
    try {
      await this.#table.database.connect((connection) => this.#use(connection));
      if (this.#failure) throw this.#failure.error;
    } catch (thrown) {
      const { error } = this.#failure ?? { error: thrown };
      if (!this.#mayHaveCommitted) throw error;
      if (this.stage === 'committed') {
        throw new WriteUnknownError('it committed, and then the ORM or one of its hooks failed', {
          cause: error,
        });
      }
      if ((kindOf(error) ?? 'blocked') !== 'blocked') throw error;
      throw new WriteUnknownError('the commit was not confirmed', { cause: error });
    }
    if (!this.#mayHaveCommitted) throw endedEarly();
    return this.#value;
  }

  async #use(connection: Connection<Tx>): Promise<void> {
    this.#call.signal.throwIfAborted();
    // An ORM may try again by itself, and could then commit a write that is reported as failed.
    if (this.#used) {
      throw new WriteMisuseError('transaction() ran its work again. Repeat write() instead.');
    }
    this.#used = true;
    const abandoned = this.#abandoned.signal;
    const stopListening = onAbort(abandoned, () => {
      this.#queue?.close();
      connection.destroy?.();
    });
    try {
      const lent = connection.lend(this.#guard(connection), (tx) => this.#work(connection, tx));
      await untilAborted(lent, abandoned);
      await this.#commit(connection);
    } catch (error) {
      this.#fail(error);
      await this.#rollBack(connection);
      throw error;
    } finally {
      stopListening();
    }
  }

  /** The ORM runs its own transaction on `tx`, whose boundaries are replaced by the library's. */
  #guard(connection: Connection<Tx>): Guard {
    return {
      admit: (sql) => this.#queue?.admit(sql),
      send: async (sql, execute) => {
        if (!this.#begun && BEGIN.test(sql)) return undefined;
        if (!this.#begun && CHARACTERISTIC.test(sql)) return void this.#characteristics.push(sql);
        if (this.stage === 'returned' && COMMIT.test(sql)) {
          return this.#commit(connection).then(() => undefined);
        }
        // A rollback is the ORM's own where the write has failed. Sequelize sends one from inside
        // the callback, after a deadlock.
        const isHealthy = this.stage === 'working' && !this.#failure && !this.#queue?.fatal;
        if (!isHealthy && ROLLBACK.test(sql)) {
          this.#queue?.close();
          return undefined;
        }
        return (this.#queue ?? (await this.#begin(connection))).send(sql, execute);
      },
    };
  }

  /** Begins the transaction and checks the fence, once. */
  #begin(connection: Connection<Tx>): Promise<StatementQueue> {
    if (this.#begun) return this.#begun.checked;
    const { dialect } = this.#table;
    const { fence, accept } = this.#request;
    const { run, managed = false, opaque } = connection;
    this.#abandoned.signal.throwIfAborted();

    const characteristics = this.#characteristics;
    const boundaries = dialect.boundaries({ managed, names: fence.names, characteristics });
    const check = async () => {
      try {
        accept(await run([...boundaries.begin, dialect.check(fence, fence.isEvictable)]));
        if (opaque) await run([MARK]);
        this.#call.signal.throwIfAborted();
      } catch (error) {
        throw this.#fail(error);
      }
      return (this.#queue = this.#newQueue(run));
    };
    this.#begun = { boundaries, at: performance.now(), checked: check() };
    return this.#begun.checked;
  }

  #newQueue(run: Run): StatementQueue {
    const { dialect, idleTimeoutMs } = this.#table;
    const { progress, confirmHeld, timeoutMs } = this.#call;
    // With no hold to stall and no timeout, nothing else would end the pings of a callback that hangs.
    const isBounded = confirmHeld !== undefined || timeoutMs !== undefined;
    const maxPauseMs = isBounded ? Infinity : Math.max(USUAL_STALL_TIMEOUT_MS, idleTimeoutMs);
    return new StatementQueue({
      run,
      dialect,
      pingAfterMs: idleTimeoutMs / 4,
      maxPauseMs,
      onHung: () => this.#abandoned.abort(this.#fail(pausedTooLong(maxPauseMs))),
      progress,
      abandoned: this.#abandoned.signal,
    });
  }

  async #work(connection: Connection<Tx>, tx: Tx): Promise<void> {
    const queue = await this.#begin(connection);
    this.stage = 'working';
    try {
      const result = this.#request.callback(tx);
      this.#value = await (connection.awaitResult?.(result) ?? result);
    } catch (error) {
      queue.close();
      await this.#verify(connection, queue, { error });
    }
    await queue.drained();
    // PostgreSQL answers the COMMIT of an aborted transaction with no error. And one that is sent
    // down a dead connection has an unknown outcome, so ask first where either is likely.
    const isOld = this.#ageMs >= this.#table.idleTimeoutMs;
    if (queue.isInDoubt || isOld || connection.opaque) await this.#verify(connection, queue);
    if (this.#failure) throw this.#failure.error;
    this.#call.signal.throwIfAborted();
    this.stage = 'returned';
  }

  /** Rejects unless the transaction is whole and its connection alive, and always after `failure`. */
  async #verify(
    connection: Connection<Tx>,
    queue: StatementQueue,
    failure?: { error: unknown },
  ): Promise<void> {
    await queue.drained();
    if (this.#failure) throw this.#failure.error;
    const { fatal } = queue;
    queue.isInDoubt = false;
    // The driver's error reaches the callback as the ORM's, which is the one to pass on.
    let first = fatal?.error instanceof LockError ? fatal : (failure ?? fatal);
    try {
      await connection.run([connection.opaque ? RELEASE_MARK : this.#table.dialect.ping]);
    } catch (error) {
      const kind = kindOf(error);
      if (!kind) this.disconnectedAfterMs = this.#ageMs;
      if (kind === 'ended' && kindOf(first?.error) !== 'conflict') {
        first = { error: endedEarly(first?.error) };
      }
      first ??= { error };
    }
    if (first) throw this.#fail(first.error);
  }

  #commit(connection: Connection<Tx>): Promise<void> {
    const commit = async () => {
      const [queue, begun] = [this.#queue, this.#begun];
      if (this.#failure) throw this.#failure.error;
      if (this.stage !== 'returned' || !queue || !begun) {
        throw this.#fail(wouldEndTransaction('A commit or rollback of tx'));
      }
      queue.close();
      await queue.drained();
      // The ORM's hooks may have sent more statements.
      if (queue.isInDoubt) await this.#verify(connection, queue);
      this.#call.signal.throwIfAborted();
      this.stage = 'committing';
      await connection.run(begun.boundaries.commit);
      if (begun.boundaries.commit.length > 0) this.stage = 'committed';
    };
    return (this.#commitSent ??= commit());
  }

  async #rollBack(connection: Connection<Tx>): Promise<void> {
    this.#queue?.close();
    if (!this.#begun || this.stage === 'committed') return;
    // Where the connection cannot be destroyed, the rollback waits for the statement under way.
    await this.#begun.checked.then((queue) => queue.drained()).catch(() => undefined);
    await rollBack(connection, this.#begun.boundaries.rollback);
  }

  get #ageMs(): number {
    return performance.now() - (this.#begun?.at ?? Infinity);
  }

  /** Records the write's first failure, and returns that. */
  #fail(error: unknown): unknown {
    return (this.#failure ??= { error }).error;
  }
}
