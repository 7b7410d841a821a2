import type { Knex } from 'knex';
import type { Checkout, Driver } from '../sql/drivers/driver';
import { mysql2Driver } from '../sql/drivers/mysql2';
import { pgDriver } from '../sql/drivers/pg';
import { wouldEndTransaction } from '../sql/errors';

const DRIVERS = new Map([
  ['pg', pgDriver],
  ['mysql2', mysql2Driver],
]);

/** Undefined for anything but Knex on a driver that can be guarded. */
export const driverOf = (knex: unknown): Driver | undefined =>
  DRIVERS.get((knex as { client?: Knex.Client } | undefined)?.client?.driverName ?? '');

/** A connection from the pool of `knex`, or its own where it is a transaction. */
export async function checkOut(knex: Knex): Promise<Checkout<Knex.Transaction>> {
  const client = knex.client as Knex.Client;
  const connection = (await client.acquireConnection()) as object;
  return {
    connection,
    async transaction(guarded, work) {
      let completed = { early: true };
      const container = async (trx: Knex.Transaction) => {
        await work(trx);
        completed = { early: trx.isCompleted() };
      };
      await knex.transaction(container, { connection: guarded });
      // Inside another transaction these end only a savepoint, which the guard allows.
      if (completed.early) throw wouldEndTransaction('trx.commit() or trx.rollback()');
    },
    // The pool checks a connection before it lends it again, and so drops one that is destroyed.
    release: (): unknown => client.releaseConnection(connection),
  };
}
