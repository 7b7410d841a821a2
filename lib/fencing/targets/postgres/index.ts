import type { Pool, QueryConfig, QueryResult, QueryResultRow } from 'pg';
import { isOrm, type Orm, ormDatabase } from '../orm';
import type { SqlTarget, Work } from '../sql/database';
import { isPgPool, pgDatabase, pgDriver } from '../sql/drivers/pg';
import { isPostgresJs, postgresJsDatabase } from '../sql/drivers/postgres-js';
import { cannotStream } from '../sql/errors';
import type { SqlTargetOptions } from '../sql/settings';
import { sqlTarget } from '../sql/target';

export type { Orm, SqlTarget, SqlTargetOptions };

/** One fenced transaction. `query` is pg's, in its promise form. */
export interface PostgresTx {
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- pg's own default
  query<Row extends QueryResultRow = any>(
    query: string | QueryConfig<unknown[]>,
    values?: unknown[],
  ): Promise<QueryResult<Row>>;
}

/** The `sql` that postgres.js makes, whose `begin` gives its callback a `Tx`. */
export interface PostgresJs<Tx> {
  begin(options: string, callback: (sql: Tx) => never): unknown;
  reserve(): unknown;
}

function lendPgClient(guarded: object, work: Work<object>): Promise<void> {
  const tx: PostgresTx = {
    query(query, values) {
      if (typeof values === 'function') throw cannotStream();
      return (guarded as PostgresTx).query(query, values);
    },
  };
  return work(tx);
}

/**
 * Fences writes to PostgreSQL through postgres.js. Each write is a callback that runs in one
 * transaction, after the check of the token, and gets what the callback of `sql.begin` gets.
 */
export function postgresTarget<Tx>(sql: PostgresJs<Tx>, options?: SqlTargetOptions): SqlTarget<Tx>;
/**
 * Fences writes to PostgreSQL through an ORM that has no target of its own. Each write is a callback
 * that runs in one transaction, after the check of the token.
 *
 * @param orm - How to start a transaction and run a statement in it, so that `tx` is the ORM's own.
 */
export function postgresTarget<Tx extends object>(
  orm: Orm<Tx>,
  options?: SqlTargetOptions,
): SqlTarget<Tx>;
/**
 * Fences writes to PostgreSQL. Each write is a callback that runs in one transaction on a
 * connection from `pool`, after the check of the token.
 */
export function postgresTarget(pool: Pool, options?: SqlTargetOptions): SqlTarget<PostgresTx>;
export function postgresTarget(
  source: unknown,
  options: SqlTargetOptions = {},
): SqlTarget<object> | SqlTarget<PostgresTx> {
  return sqlTarget('postgresTarget', databaseOf(source), options);
}

function databaseOf(source: unknown) {
  if (isPgPool(source)) return pgDatabase(source, lendPgClient);
  if (isPostgresJs(source)) return postgresJsDatabase<object>(source, (sql, work) => work(sql));
  if (isOrm(source)) return ormDatabase(source, pgDriver);
  throw new TypeError(
    'postgresTarget takes a pg Pool, the sql of postgres.js, or { transaction, query }. A single ' +
      'Client will not do, since other statements could join its transaction. An ORM has a target ' +
      'of its own, such as prismaTarget or knexTarget.',
  );
}
