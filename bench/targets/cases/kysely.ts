import { KYSELY } from '../../../spec/fencing/targets/sql/orms/kysely';
import type { Cases } from '../case';
import { sqlCases } from '../sql';

export const cases: Cases = async function* () {
  yield* sqlCases('postgres', KYSELY.postgres);
  yield* sqlCases('mysql', KYSELY.mysql);
};
