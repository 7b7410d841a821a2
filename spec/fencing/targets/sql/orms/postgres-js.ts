import postgres4 from 'postgres';
import postgres3 from 'postgres3';
import { postgresTarget } from '../../../../../lib/fencing/targets/postgres';
import type { Config, Connect } from '../access';

export const POSTGRES_JS = { 'postgres.js 3': postgres3, 'postgres.js 4': postgres4 };
export type PostgresJsVersion = keyof typeof POSTGRES_JS;

export const postgresJs = (version: PostgresJsVersion, config: Config, max = 10): postgres4.Sql =>
  (POSTGRES_JS[version] as typeof postgres4)({ ...config, max, onnotice() {} });

export const viaPostgresJs =
  (version: PostgresJsVersion): Connect =>
  (config, size) => {
    const sql = postgresJs(version, config, size);
    return {
      orm: sql,
      target: (options) => postgresTarget(sql, options),
      sql: async (text, tx = sql) => [...(await tx.unsafe(text))],
      transaction: (work) => sql.begin(work),
      nested: (tx, work) => tx.savepoint(work),
      end: () => sql.end({ timeout: 0 }),
    };
  };
