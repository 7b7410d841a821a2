import knex from 'knex';
import { knexTarget } from '../../../../../lib/fencing/targets/knex';
import type { Connect } from '../access';
import { rowsOf } from '../drivers';

const viaKnex =
  (client: string): Connect =>
  (config, max = 10) => {
    const log = { warn() {} };
    const db = knex({ client, connection: { ...config }, pool: { min: 0, max }, log });
    return {
      orm: db,
      target: (options) => knexTarget(db, options),
      sql: async (text, tx = db) => rowsOf(await tx.raw(text)),
      transaction: async (work) => db.transaction(work),
      nested: (tx, work) => tx.transaction(work),
      end: () => db.destroy(),
    };
  };

export const KNEX = { postgres: viaKnex('pg'), mysql: viaKnex('mysql2') };
