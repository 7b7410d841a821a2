import { type Dialect, Kysely, MysqlDialect, PostgresDialect, sql } from 'kysely';
import { kyselyTarget } from '../../../../../lib/fencing/targets/kysely';
import type { Access, Connect } from '../access';
import { mysqlPool, pgPool } from '../drivers';

function accessOf(dialect: Dialect): Access {
  const db = new Kysely({ dialect });
  return {
    orm: db,
    target: (options) => kyselyTarget(db, options),
    sql: async (text, tx = db) => (await sql.raw(text).execute(tx)).rows,
    transaction: (work) => db.transaction().execute(work),
    end: () => db.destroy(),
  };
}

export const KYSELY = {
  postgres: (config, size) => accessOf(new PostgresDialect({ pool: pgPool(config, size) })),
  mysql: (config, size) => accessOf(new MysqlDialect({ pool: mysqlPool(config, size).pool })),
} satisfies Record<string, Connect>;
