// On PostgreSQL nothing in the server stops the statements after a ROLLBACK. So an unknown ORM is
// guarded at the pg client under it, which every one of its statements has to pass.
import { randomUUID } from 'node:crypto';
import type { PoolClient } from 'pg';
import type { Checkout } from '../sql/drivers/driver';

/** The notices that have been asked for, each with the client that has received it. */
const notices = new Map<string, PoolClient | undefined>();

function noteReceiver(this: PoolClient, { message = '' }: { message?: string }): void {
  if (notices.has(message)) notices.set(message, this);
}

function listenTo(client: PoolClient): void {
  client.off('notice', noteReceiver).on('notice', noteReceiver);
}

/** Lets `findClient` find any client that `pool` lends from now on. */
export function followPool(pool: NodeJS.EventEmitter): void {
  pool.off('acquire', listenTo).on('acquire', listenTo);
}

/** The client on which `query` runs its statements. The server sends `INFO` whatever its settings. */
export async function findClient(
  query: (sql: string) => PromiseLike<unknown>,
): Promise<PoolClient> {
  const message = `fenced write ${randomUUID()}`;
  notices.set(message, undefined);
  try {
    await query(`DO 'BEGIN RAISE INFO ''${message}''; END'`);
    const client = notices.get(message);
    if (client) return client;
  } finally {
    notices.delete(message);
  }
  throw new TypeError(
    '{ transaction, query } cannot fence every statement of this ORM on PostgreSQL without the pg ' +
      'Pool that the ORM runs on. Give that as { transaction, query, pool }, or use ' +
      'postgresTarget(pool) and run the ORM on the tx that it gives.',
  );
}

/** Has the statements on `client` pass the guard, until it is released. */
export function checkoutOn<Tx>(client: PoolClient, tx: Tx): Checkout<Tx> {
  const own = Object.getOwnPropertyDescriptor(client, 'query');
  return {
    connection: client,
    transaction(guarded, work) {
      Object.assign(client, { query: Reflect.get(guarded, 'query') as unknown });
      return work(tx);
    },
    release: () =>
      own ? Object.defineProperty(client, 'query', own) : Reflect.deleteProperty(client, 'query'),
  };
}
