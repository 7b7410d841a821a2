import { onAbort, untilAborted } from '../../../abort';
import type { Connection, Database, Run } from './database';
import type { Dialect } from './dialects/dialect';
import { kindOf, retryConflicts } from './errors';
import type { Settings } from './settings';

/** The table of fences in one database, and how to speak to it. */
export interface FenceTable<Tx = unknown> extends Settings {
  readonly database: Database<Tx>;
  readonly dialect: Dialect;
}

/** Leaves the connection as it came, or else destroys it. */
export async function rollBack(
  connection: Connection<unknown>,
  statements: readonly string[],
): Promise<void> {
  await connection.run(statements).catch(() => connection.destroy?.());
}

async function transact<T>(
  connection: Connection<unknown>,
  dialect: Dialect,
  work: (run: Run) => Promise<T>,
): Promise<T> {
  const { begin, commit, rollback } = dialect.boundaries({ managed: connection.managed ?? false });
  const unsent = [...begin];
  try {
    const result = await work((statements) => connection.run([...unsent.splice(0), ...statements]));
    await connection.run(commit);
    return result;
  } catch (error) {
    await rollBack(connection, rollback);
    throw error;
  }
}

/** The server makes one request one transaction. After a client's timeout, that may still be open. */
async function sendAlone<T>(
  connection: Connection<unknown>,
  work: (run: Run) => Promise<T>,
): Promise<T> {
  return work((statements) =>
    connection.run(statements).catch((error: unknown) => {
      if ((kindOf(error) ?? 'blocked') === 'blocked') connection.destroy?.();
      throw error;
    }),
  );
}

/**
 * Runs a transaction of the library's own statements, which may be repeated or left behind.
 *
 * @param options - `alone` says that `work` calls `run` once, and has nothing to roll back later.
 */
export function ownTransaction<T>(
  { database, dialect }: FenceTable,
  signal: AbortSignal,
  work: (run: Run) => Promise<T>,
  { alone = false } = {},
): Promise<T> {
  return retryConflicts(async () => {
    signal.throwIfAborted();
    let outcome: Promise<T> | undefined;
    const use = async (connection: Connection<unknown>) => {
      signal.throwIfAborted();
      const stopListening = onAbort(signal, () => connection.destroy?.());
      outcome =
        alone && connection.batches && !connection.managed
          ? sendAlone(connection, work)
          : transact(connection, dialect, work);
      await outcome.finally(stopListening);
    };
    // An ORM whose rollback fails throws that error in place of the first.
    const connected = Promise.resolve(database.connect(use)).catch(async (error: unknown) => {
      await outcome;
      throw error;
    });
    await untilAborted(connected, signal);
    if (!outcome) throw new TypeError('transaction(work) resolved without having called work.');
    return outcome;
  });
}
