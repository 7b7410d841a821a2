import { KNEX } from '../../../spec/fencing/targets/sql/orms/knex';
import type { Cases } from '../case';
import { sqlCases } from '../sql';

export const cases: Cases = async function* () {
  yield* sqlCases('postgres', KNEX.postgres);
  yield* sqlCases('mysql', KNEX.mysql);
};
