import { DRIZZLE } from '../../../spec/fencing/targets/sql/orms/drizzle';
import type { Cases } from '../case';
import { sqlCases } from '../sql';

export const cases: Cases = async function* () {
  yield* sqlCases('postgres', DRIZZLE.postgres);
  yield* sqlCases('mysql', DRIZZLE.mysql);
};
