import type { DataSource, EntityManager } from 'typeorm';
import { has, type SqlTarget } from '../sql/database';
import { type Checkout, pooledDatabase } from '../sql/drivers/driver';
import { mysql2Driver } from '../sql/drivers/mysql2';
import { pgDriver } from '../sql/drivers/pg';
import type { SqlTargetOptions } from '../sql/settings';
import { sqlTarget } from '../sql/target';

export type { SqlTarget, SqlTargetOptions };

const DRIVERS = new Map([
  ['postgres', pgDriver],
  ['mysql', mysql2Driver],
  ['mariadb', mysql2Driver],
]);

async function checkOut(dataSource: DataSource): Promise<Checkout<EntityManager>> {
  if (!dataSource.isInitialized) {
    throw new TypeError('The DataSource is not connected. Await dataSource.initialize() first.');
  }
  const owner = dataSource.createQueryRunner('master');
  return {
    connection: (await owner.connect()) as object,
    transaction(guarded, work) {
      const runner = dataSource.createQueryRunner('master');
      runner.connect = () => Promise.resolve(guarded);
      return runner.manager.transaction(work);
    },
    release: () => owner.release(),
  };
}

/**
 * Fences writes through TypeORM, to PostgreSQL, MySQL or MariaDB. Each write is a callback that runs
 * in one transaction, after the check of the token, and gets that transaction's `EntityManager`.
 */
export function typeormTarget(
  dataSource: DataSource,
  options: SqlTargetOptions = {},
): SqlTarget<EntityManager> {
  const driver =
    has(dataSource, 'createQueryRunner', 'options') && DRIVERS.get(dataSource.options.type);
  if (!driver) {
    throw new TypeError('typeormTarget takes a DataSource of type postgres, mysql or mariadb.');
  }
  const database = pooledDatabase(driver, () => checkOut(dataSource));
  return sqlTarget('typeormTarget', database, options);
}
