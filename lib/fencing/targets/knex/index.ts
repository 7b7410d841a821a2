import type { Knex } from 'knex';
import type { SqlTarget } from '../sql/database';
import { pooledDatabase } from '../sql/drivers/driver';
import type { SqlTargetOptions } from '../sql/settings';
import { sqlTarget } from '../sql/target';
import { checkOut, driverOf } from './checkout';

export type { SqlTarget, SqlTargetOptions };

/**
 * Fences writes through Knex, to PostgreSQL, MySQL or MariaDB. Each write is a callback that runs in
 * one transaction, after the check of the token, and gets what that of `knex.transaction` gets.
 */
export function knexTarget(
  knex: Knex,
  options: SqlTargetOptions = {},
): SqlTarget<Knex.Transaction> {
  const driver = driverOf(knex);
  if (!driver || knex.isTransaction) {
    throw new TypeError(
      'knexTarget takes a Knex instance whose client is pg or mysql2, and not a transaction.',
    );
  }
  const database = pooledDatabase(driver, () => checkOut(knex));
  return sqlTarget('knexTarget', database, options);
}
