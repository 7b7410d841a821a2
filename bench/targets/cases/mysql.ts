import { createPool } from 'mysql2/promise';
import { mysqlTarget } from '../../../lib/fencing/targets/mysql';
import { startMysql } from '../../../spec/support/servers/mysql';
import type { Cases } from '../case';
import { sqlCases } from '../sql';

export const cases: Cases = async function* () {
  const server = await startMysql({ durable: true });
  const pool = createPool(server.config);
  try {
    yield* sqlCases(pool, () => pool.getConnection(), mysqlTarget(pool));
  } finally {
    await pool.end();
    await server.stop();
  }
};
