import type { Pool as CallbackPool } from 'mysql2';
import type { Pool, PoolConnection } from 'mysql2/promise';
import { isOrm, type Orm, ormDatabase } from '../orm';
import type { SqlTarget } from '../sql/database';
import { isMysql2Pool, mysql2Database, mysql2Driver } from '../sql/drivers/mysql2';
import type { SqlTargetOptions } from '../sql/settings';
import { sqlTarget } from '../sql/target';

export type { Orm, SqlTarget, SqlTargetOptions };

/** One fenced transaction. `query` and `execute` are those of `mysql2/promise`. */
export type MysqlTx = Pick<PoolConnection, 'query' | 'execute'>;

/**
 * Fences writes to MySQL or MariaDB through an ORM that has no target of its own. Each write is a
 * callback that runs in one transaction, after the check of the token.
 *
 * @param orm - How to start a transaction and run a statement in it, so that `tx` is the ORM's own.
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
  source: unknown,
  options: SqlTargetOptions = {},
): SqlTarget<object> | SqlTarget<MysqlTx> {
  return sqlTarget('mysqlTarget', databaseOf(source), options);
}

function databaseOf(source: unknown) {
  if (isMysql2Pool(source)) return mysql2Database<object>(source, (tx, work) => work(tx));
  if (isOrm(source)) return ormDatabase(source, mysql2Driver);
  throw new TypeError(
    'mysqlTarget takes a mysql2 pool or { transaction, query }. A single connection will not ' +
      'do, since other statements could join its transaction. An ORM has a target of its own, ' +
      'such as prismaTarget or knexTarget.',
  );
}
