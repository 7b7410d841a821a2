import { untilAborted } from '../../../../abort';
import { type Connection, type Database, guardWhileOpen, has, type WhileOpen } from '../database';
import type { Checkout } from './driver';
import { awaitAll, guardedSql, type TransactionSql } from './postgres-js-tx';

/** What is used of the `sql` that `postgres()` returns. */
interface Sql {
  begin(callback: (sql: TransactionSql) => Promise<unknown>): Promise<unknown>;
}

export const isPostgresJs = (value: unknown): value is Sql =>
  typeof value === 'function' && has(value, 'begin', 'reserve', 'unsafe');

/** An error of the socket, or one of the driver's `CONNECTION_` errors. */
const isDisconnect = (error: unknown): boolean => has(error, 'errno');

const never = new Promise<never>(() => undefined);

/**
 * Once a transaction's connection has closed, postgres.js 3 makes a new one for other callers, and
 * sends the transaction's later statements down that too. So nothing is sent after a close, and the
 * callback of `begin` never settles, which would send `COMMIT` or `ROLLBACK`.
 */
export function postgresJsDatabase<Tx>(
  pool: Sql,
  transaction: Checkout<Tx>['transaction'],
): Database<Tx> {
  function connectionOf(sql: TransactionSql, closed: AbortController): Connection<Tx> {
    const whileOpen: WhileOpen = async (execute) => {
      closed.signal.throwIfAborted();
      try {
        return await untilAborted(execute(), closed.signal);
      } catch (error) {
        if (isDisconnect(error)) closed.abort(error);
        throw error;
      }
    };
    return {
      managed: true,
      async run(statements) {
        let rows: unknown[] = [];
        for (const text of statements) rows = await whileOpen(() => sql.unsafe(text).values());
        return rows;
      },
      awaitResult: awaitAll,
      lend: (guard, work) => transaction(guardedSql(sql, guardWhileOpen(guard, whileOpen)), work),
    };
  }

  return {
    engine: () => 'postgres',
    async connect(use) {
      const closed = new AbortController();
      let used: Promise<void> | undefined;
      const begun = pool.begin((sql) => {
        used = use(connectionOf(sql, closed));
        return used.finally(() => (closed.signal.aborted ? never : undefined));
      });
      try {
        await untilAborted(begun, closed.signal);
      } catch (error) {
        closed.abort(error);
        await used;
        throw error;
      }
    },
  };
}
