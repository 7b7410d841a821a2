// The plain drivers. Each ORM's access is in a file of its own, so that a spec loads only that one.
import { createPool } from 'mysql2/promise';
import { Pool } from 'pg';
import { mysqlTarget } from '../../../../lib/fencing/targets/mysql';
import { postgresTarget } from '../../../../lib/fencing/targets/postgres';
import type { Access, Config, Connect } from './access';

/** Takes the `{ rows }` of pg, or the `[rows, fields]` of mysql2. */
export const rowsOf = (result: any) => result.rows ?? result[0];

export const pgPool = (config: Config, max?: number) => new Pool({ ...config, max });
export const mysqlPool = (config: Config, connectionLimit?: number) =>
  createPool({ ...config, connectionLimit });

const viaPool = (pool: any, makeTarget: (pool: any, options?: object) => any): Access => ({
  target: (options) => makeTarget(pool, options),
  sql: async (text, tx = pool) => rowsOf(await tx.query(text)),
  async transaction(work) {
    const connection = await (pool.connect ? pool.connect() : pool.getConnection());
    await connection.query('BEGIN');
    await work(connection);
    await connection.query('COMMIT');
    connection.release();
  },
  end: () => pool.end(),
});

export const viaPg: Connect = (config, size) => viaPool(pgPool(config, size), postgresTarget);
export const viaMysql2: Connect = (config, size) => viaPool(mysqlPool(config, size), mysqlTarget);
