import { TYPEORM } from '../../../spec/fencing/targets/sql/orms/typeorm';
import type { Cases } from '../case';
import { sqlCases } from '../sql';

export const cases: Cases = async function* () {
  yield* sqlCases('postgres', TYPEORM.postgres);
  yield* sqlCases('mysql', TYPEORM.mysql);
};
