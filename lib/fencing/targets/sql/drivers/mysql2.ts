import { EventEmitter } from 'node:events';
import type { Connection, Pool as CallbackPool } from 'mysql2';
import type { Pool } from 'mysql2/promise';
import { type Database, type Guard, has, oneByOne } from '../database';
import { cannotStream } from '../errors';
import {
  type Checkout,
  type Driver,
  ignoreErrorEvents,
  pooledDatabase,
  textOf,
  withoutCallback,
} from './driver';

type Query = (...args: unknown[]) => Promise<unknown[]>;

/** The `query` and `execute` of `mysql2/promise`. */
type Queries = Record<'query' | 'execute', Query>;

function guardedQueries(connection: Connection, guard: Guard): Queries {
  const real = connection.promise() as unknown as Queries;
  const guarded =
    (method: keyof Queries): Query =>
    async (...args) =>
      (await guard.send(textOf(args[0]), () => real[method](...args))) ?? [[], []];
  return { query: guarded('query'), execute: guarded('execute') };
}

function takingCallback(query: Query) {
  return (...given: unknown[]) => {
    const [args, callback] = withoutCallback(given);
    if (!callback) throw cannotStream();
    void query(...args).then((results) => callback(null, ...results), callback);
    // Sequelize calls setMaxListeners on the command that mysql2 would return.
    return new EventEmitter();
  };
}

/** For the connections of mysql2's callback API, which its promise API wraps. */
export const mysql2Driver: Driver = {
  engine: 'mysql',
  adopt(raw) {
    const connection = raw as Connection;
    ignoreErrorEvents(connection);
    return {
      run: oneByOne(
        async (sql) => (await connection.promise().query({ sql, nestTables: false }))[0],
      ),
      destroy: () => connection.destroy(),
      guarded(guard) {
        const queries = guardedQueries(connection, guard);
        return {
          // Knex cancels a statement by it.
          threadId: connection.threadId,
          query: takingCallback(queries.query),
          execute: takingCallback(queries.execute),
          promise: () => queries,
        };
      },
    };
  },
};

/** The promise API of a connection that `mysql2Driver` has guarded. */
export const promiseApiOf = (guarded: object): object => (guarded as Connection).promise();

export const isMysql2Pool = (value: unknown): value is Pool | CallbackPool =>
  has(value, 'getConnection');

/** @param transaction - Is given a connection of the promise API. */
export function mysql2Database<Tx>(
  given: Pool | CallbackPool,
  transaction: Checkout<Tx>['transaction'],
): Database<Tx> {
  const pool = 'promise' in given ? given.promise() : given;
  return pooledDatabase(mysql2Driver, async () => {
    const pooled = await pool.getConnection();
    return {
      connection: pooled.connection,
      transaction: (guarded, work) => transaction(promiseApiOf(guarded), work),
      release: (destroyed) => destroyed || pooled.release(),
    };
  });
}
