import type { Knex } from 'knex';
import type { Checkout, Driver } from '../sql/drivers/driver';
import { mysql2Driver } from '../sql/drivers/mysql2';
import { pgDriver } from '../sql/drivers/pg';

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
    transaction: (guarded, work) => knex.transaction(work, { connection: guarded }),
    // The pool checks a connection before it lends it again, and so drops one that is destroyed.
    release: (): unknown => client.releaseConnection(connection),
  };
}
