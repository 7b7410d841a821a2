import type { Database, SqlTarget, Work } from '../sql/database';
import { isMysql2Pool, mysql2Database } from '../sql/drivers/mysql2';
import { isPgPool, pgDatabase } from '../sql/drivers/pg';
import { isPostgresJs, postgresJsDatabase } from '../sql/drivers/postgres-js';
import type { SqlTargetOptions } from '../sql/settings';
import { sqlTarget } from '../sql/target';
import { sessionOf, transactionOn } from './transaction';

export type { SqlTarget, SqlTargetOptions };

/** A Drizzle database, whose `transaction` gives its callback a `Tx`. */
export interface DrizzleDatabase<Tx> {
  transaction(callback: (tx: Tx) => Promise<never>): Promise<unknown>;
}

function databaseOf(db: unknown): Database<object> {
  const session = sessionOf(db);
  if (session) {
    const transaction = (client: object, work: Work<object>) =>
      transactionOn(session, client, work);
    const { client } = session;
    if (isPgPool(client)) return pgDatabase(client, transaction);
    if (isMysql2Pool(client)) return mysql2Database(client, transaction);
    if (isPostgresJs(client)) {
      return postgresJsDatabase(client, (sql, work) =>
        transaction({ begin: (callback: Work<object>) => callback(sql) }, work),
      );
    }
  }
  throw new TypeError(
    'drizzleTarget takes a Drizzle database on a pg Pool, on postgres.js or on a mysql2 pool. A ' +
      'single connection or a transaction will not do, since other statements could join it.',
  );
}

/**
 * Fences writes through Drizzle, to PostgreSQL, MySQL or MariaDB. Each write is a callback that runs
 * in one transaction, after the check of the token, and gets what that of `db.transaction` gets.
 */
export function drizzleTarget<Tx>(
  db: DrizzleDatabase<Tx>,
  options: SqlTargetOptions = {},
): SqlTarget<Tx> {
  return sqlTarget('drizzleTarget', databaseOf(db) as Database<Tx>, options);
}
