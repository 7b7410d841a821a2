import type { Pool as CallbackPool } from 'mysql2';
import type { Pool, PoolConnection, QueryOptions, ResultSetHeader } from 'mysql2/promise';
import { mysqlDialect } from '../sql/mysql-dialect';
import { isOrm, type Orm, ormDatabase } from '../sql/orm';
import { type Connection, poolDatabase, SEVERAL_STATEMENTS } from '../sql/pool';
import { settingsOf, type SqlTargetOptions } from '../sql/settings';
import { Fences, type SqlTarget } from '../sql/target';

export type { Orm, SqlTarget, SqlTargetOptions };

/** One fenced transaction. `query` and `execute` are those of `mysql2/promise`. */
export type MysqlTx = Pick<PoolConnection, 'query' | 'execute'>;

/** The server runs what is inside a comment that starts with `!` or `M!`. */
const LEADING_COMMENTS = /^(?:\s|(?:--|#).*\r?\n|\/\*(?!M?!)[^]*?\*\/)*/;
const bare = (sql: string) => sql.replace(LEADING_COMMENTS, '');

const ENDING =
  /^(commit|rollback(?!(\s+work)?\s+to\b)|begin(?!\s+not\b)|start|(create|drop)(?!(\s+or\s+replace)?\s+temporary\b)|alter|truncate|rename|lock)\b/i;

/** These end a transaction only by failing. Others can unseen, as by a procedure's handler. */
const PLAIN = /^(\(|(select|insert|update|delete|replace|with|savepoint|rollback|release)\b)/i;
const SERVER_STATUS_IN_TRANS = 1;

async function connect(pool: Pool): Promise<Connection<MysqlTx>> {
  const connection = await pool.getConnection();
  return {
    endingIn: (sql) => ENDING.exec(bare(sql))?.[0],
    async watch(sql) {
      if (PLAIN.test(bare(sql)) && !SEVERAL_STATEMENTS.test(sql)) {
        return async (failed) => {
          if (!failed) return false;
          const [{ serverStatus }] = await connection.query<ResultSetHeader>('DO 0');
          return !(serverStatus & SERVER_STATUS_IN_TRANS);
        };
      }
      await connection.query('SAVEPOINT fenced_write');
      return () => connection.query('RELEASE SAVEPOINT fenced_write').then(() => false);
    },
    tx(guard) {
      const guarded =
        (send: (query: never, values?: never) => Promise<unknown>) =>
        (query: string | QueryOptions, values?: never) =>
          guard(typeof query === 'object' ? query.sql : query, () => send(query as never, values));
      return {
        query: guarded(connection.query.bind(connection)),
        execute: guarded(connection.execute.bind(connection)),
      } as MysqlTx;
    },
    async run(statements) {
      let rows: unknown;
      for (const sql of statements) [rows] = await connection.query({ sql, nestTables: false });
      return Array.isArray(rows) ? (rows as unknown[]) : [];
    },
    release: () => connection.release(),
    destroy: () => connection.destroy(),
  };
}

/**
 * Fences writes to MySQL or MariaDB. Each write is a callback that runs in one transaction, after
 * the check of the token.
 *
 * @param orm how to start a transaction and run a statement in it, so that `tx` is the ORM's own
 */
export function mysqlTarget<Tx extends object>(
  orm: Orm<Tx>,
  options?: SqlTargetOptions,
): SqlTarget<Tx>;
/**
 * Fences writes to MySQL or MariaDB. Each write is a callback that runs in one transaction on a
 * connection from `pool`, after the check of the token.
 */
export function mysqlTarget(
  pool: Pool | CallbackPool,
  options?: SqlTargetOptions,
): SqlTarget<MysqlTx>;
export function mysqlTarget(
  source: Pool | CallbackPool | Orm<object>,
  options: SqlTargetOptions = {},
): SqlTarget<object> | SqlTarget<MysqlTx> {
  const settings = settingsOf('mysqlTarget', options);
  if (isOrm(source))
    return new Fences(ormDatabase(source, mysqlDialect(settings, 'orm')), settings);
  if (!('getConnection' in Object(source))) {
    throw new TypeError(
      'mysqlTarget takes a mysql2 pool or { transaction, query }. A single connection will not ' +
        'do, since other statements could join its transaction.',
    );
  }
  const pool = 'promise' in source ? source.promise() : source;
  const dialect = mysqlDialect(settings, 'pool');
  return new Fences(
    poolDatabase(() => connect(pool), dialect),
    settings,
  );
}
