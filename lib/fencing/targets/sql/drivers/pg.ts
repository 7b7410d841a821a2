import type { EventEmitter } from 'node:events';
import type { Duplex } from 'node:stream';
import type { Client, Pool, QueryConfig, QueryResult } from 'pg';
import { type Database, has } from '../database';
import { cannotStream } from '../errors';
import {
  type Checkout,
  type Driver,
  ignoreErrorEvents,
  pooledDatabase,
  textOf,
  withoutCallback,
} from './driver';

/** The object in which a pg client keeps its socket. */
export type PgProtocol = EventEmitter & { readonly stream: Duplex };

/** `end()` would wait for the server. The error tells the client, and so any pool, at once. */
export function destroySocket(protocol: PgProtocol): void {
  protocol.stream.destroy();
  protocol.emit('error', new Error('The connection of an abandoned fenced write was closed.'));
}

export const pgDriver: Driver = {
  engine: 'postgres',
  adopt(connection) {
    const client = connection as Client & { processID?: number };
    ignoreErrorEvents(client);
    // Taken now, since the guarded `query` may be put in its place.
    const send = client.query.bind(client);
    return {
      batches: true,
      async run(statements) {
        const results = [await send<object>(statements.join('; '))].flat();
        return results.at(-1)?.rows ?? [];
      },
      // pg-native has no socket of its own.
      destroy: () => (has(client, 'native') ? void client.end() : destroySocket(client.connection)),
      guarded: (guard) => ({
        // Knex cancels a statement by it.
        processID: client.processID,
        query(...given: unknown[]) {
          const [args, callback] = withoutCallback(given);
          const [query, values] = args as [QueryConfig, unknown[]?];
          if (has(query, 'submit')) throw cannotStream();
          const result = guard
            .send(textOf(query), () => send(query, values))
            .then((sent): Partial<QueryResult> => sent ?? { rows: [], rowCount: 0 });
          if (!callback) return result;
          return void result.then((sent) => callback(null, sent), callback);
        },
      }),
    };
  },
};

export const isPgPool = (value: unknown): value is Pool => has(value, 'totalCount', 'connect');

export function pgDatabase<Tx>(pool: Pool, transaction: Checkout<Tx>['transaction']): Database<Tx> {
  return pooledDatabase(pgDriver, async () => {
    const client = await pool.connect();
    return { connection: client, transaction, release: (destroyed) => client.release(destroyed) };
  });
}
