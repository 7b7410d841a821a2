import type { Sequelize, Transaction } from 'sequelize';
import { has, type SqlTarget } from '../sql/database';
import { type Checkout, pooledDatabase } from '../sql/drivers/driver';
import { mariadbDriver } from '../sql/drivers/mariadb';
import { mysql2Driver } from '../sql/drivers/mysql2';
import { pgDriver } from '../sql/drivers/pg';
import type { SqlTargetOptions } from '../sql/settings';
import { sqlTarget } from '../sql/target';

export type { SqlTarget, SqlTargetOptions };

const DRIVERS = new Map([
  ['postgres', pgDriver],
  ['mysql', mysql2Driver],
  ['mariadb', mariadbDriver],
]);

/** An object that is `base` in all but `members`. */
const extend = <T extends object>(base: T, members: object): T =>
  Object.create(base, Object.getOwnPropertyDescriptors(members)) as T;

async function checkOut(sequelize: Sequelize): Promise<Checkout<Transaction>> {
  const pool = sequelize.connectionManager;
  const connection = await pool.getConnection({ type: 'write' });
  return {
    connection,
    transaction(guarded, work) {
      const connectionManager = extend(pool, {
        getConnection: () => Promise.resolve(guarded),
        releaseConnection: () => undefined,
        destroyConnection: () => undefined,
      });
      return extend(sequelize, { connectionManager }).transaction(work);
    },
    release: (destroyed) =>
      destroyed ? pool.destroyConnection(connection) : pool.releaseConnection(connection),
  };
}

/**
 * Fences writes through Sequelize, to PostgreSQL, MySQL or MariaDB. Each write is a callback that
 * runs in one transaction, after the check of the token. Pass its argument on as `{ transaction }`.
 */
export function sequelizeTarget(
  sequelize: Sequelize,
  options: SqlTargetOptions = {},
): SqlTarget<Transaction> {
  const driver = has(sequelize, 'connectionManager') && DRIVERS.get(sequelize.getDialect());
  if (!driver) {
    throw new TypeError(
      'sequelizeTarget takes a Sequelize instance whose dialect is postgres, mysql or mariadb.',
    );
  }
  const database = pooledDatabase(driver, () => checkOut(sequelize));
  return sqlTarget('sequelizeTarget', database, options);
}
