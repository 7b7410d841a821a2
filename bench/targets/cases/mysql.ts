import { viaMysql2 } from '../../../spec/fencing/targets/sql/drivers';
import type { Cases } from '../case';
import { sqlCases } from '../sql';

export const cases: Cases = () => sqlCases('mysql', viaMysql2, 'mysql2');
