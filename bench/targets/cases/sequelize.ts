import { SEQUELIZE } from '../../../spec/fencing/targets/sql/orms/sequelize';
import type { Cases } from '../case';
import { sqlCases } from '../sql';

export const cases: Cases = async function* () {
  yield* sqlCases('postgres', SEQUELIZE.postgres);
  yield* sqlCases('mysql', SEQUELIZE.mysql);
};
