import { sql } from 'drizzle-orm';
import { drizzle as onMysql2 } from 'drizzle-orm/mysql2';
import { drizzle as onPg } from 'drizzle-orm/node-postgres';
import { drizzle as onPostgresJs } from 'drizzle-orm/postgres-js';
import { drizzleTarget } from '../../../../../lib/fencing/targets/drizzle';
import type { Access, Connect } from '../access';
import { mysqlPool, pgPool, rowsOf } from '../drivers';
import { postgresJs, type PostgresJsVersion } from './postgres-js';

const accessOf = (db: any, rows = rowsOf): Access => ({
  orm: db,
  target: (options) => drizzleTarget(db, options),
  sql: async (text, tx = db) => rows(await tx.execute(sql.raw(text))),
  transaction: (work) => db.transaction(work),
  nested: (tx, work) => tx.transaction(work),
  end: () => db.$client.end(),
});

export const DRIZZLE = {
  postgres: (config, size) => accessOf(onPg(pgPool(config, size))),
  mysql: (config, size) => accessOf(onMysql2(mysqlPool(config, size))),
} satisfies Record<string, Connect>;

export const drizzleOnPostgresJs =
  (version: PostgresJsVersion): Connect =>
  (config, size) => {
    const client = postgresJs(version, config, size);
    const access = accessOf(onPostgresJs(client), (rows) => [...rows]);
    return { ...access, end: () => client.end({ timeout: 0 }) };
  };
