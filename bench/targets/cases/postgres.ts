import { Pool } from 'pg';
import { postgresTarget } from '../../../lib/fencing/targets/postgres';
import { startPostgres } from '../../../spec/support/servers/postgres';
import type { Cases } from '../case';
import { sqlCases } from '../sql';

export const cases: Cases = async function* () {
  const server = await startPostgres({ durable: true });
  const pool = new Pool(server.config);
  try {
    yield* sqlCases(pool, () => pool.connect(), postgresTarget(pool));
  } finally {
    await pool.end();
    await server.stop();
  }
};
