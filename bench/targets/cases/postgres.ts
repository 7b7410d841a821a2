import { viaPg } from '../../../spec/fencing/targets/sql/drivers';
import { viaPostgresJs } from '../../../spec/fencing/targets/sql/orms/postgres-js';
import type { Cases } from '../case';
import { sqlCases } from '../sql';

export const cases: Cases = async function* () {
  yield* sqlCases('postgres', viaPg, 'pg');
  yield* sqlCases('postgres', viaPostgresJs('postgres.js 4'), 'postgres.js');
};
