import type { CompiledQuery, DatabaseConnection, Driver, Kysely, KyselyConfig } from 'kysely';
import {
  type Database,
  type Engine,
  type Guard,
  has,
  oneByOne,
  type SqlTarget,
} from '../sql/database';
import { destroySocket } from '../sql/drivers/pg';
import { cannotStream } from '../sql/errors';
import type { SqlTargetOptions } from '../sql/settings';
import { sqlTarget } from '../sql/target';
import { adoptPgSocket } from './pg-socket';

export type { SqlTarget, SqlTargetOptions };

/** A Kysely instance, whose `transaction().execute` gives its callback a `Tx`. */
export interface KyselyDatabase<Tx> {
  transaction(): { execute(callback: (tx: Tx) => Promise<never>): Promise<unknown> };
}

type Db = Kysely<unknown>;

const rawQuery = (sql: string) =>
  ({
    sql,
    parameters: [],
    query: { kind: 'RawNode', sqlFragments: [sql], parameters: [] },
    queryId: { queryId: 'fence' },
  }) as CompiledQuery;

/** By how the dialect writes a parameter and a name, since bundlers rename classes. */
function engineOf(db: Db): Engine | undefined {
  const { sql } = db
    .withoutPlugins()
    .selectNoFrom((builder) => builder.val(1).as('a'))
    .compile();
  if (sql === 'select $1 as "a"') return 'postgres';
  return sql === 'select ? as `a`' ? 'mysql' : undefined;
}

/** A driver with one connection, whose statements pass through `guard`. */
function guardedDriver(connection: DatabaseConnection, guard: Guard): Driver {
  const guarded: DatabaseConnection = {
    executeQuery: async <Row>(query: CompiledQuery) =>
      (await guard.send(query.sql, () => connection.executeQuery<Row>(query))) ?? { rows: [] },
    streamQuery() {
      throw cannotStream();
    },
  };
  // The library begins and ends the transaction, and returns the connection.
  const nothing = () => Promise.resolve();
  return {
    acquireConnection: () => Promise.resolve(guarded),
    init: nothing,
    beginTransaction: nothing,
    commitTransaction: nothing,
    rollbackTransaction: nothing,
    releaseConnection: nothing,
    destroy: nothing,
  };
}

/** A copy of `db` on another driver. It uses the classes of `db`, whichever build those are from. */
function withDriver(db: Db, driver: Driver): Db {
  const executor = db.getExecutor();
  const Copy = db.withoutPlugins().constructor as new (config: KyselyConfig) => Db;
  return new Copy({
    plugins: [...executor.plugins],
    dialect: {
      createDriver: () => driver,
      createAdapter: () => executor.adapter,
      createQueryCompiler: () => executor,
      createIntrospector: (tx) => Reflect.construct(db.introspection.constructor, [tx]) as never,
    },
  });
}

function databaseOf(db: Db, engine: Engine): Database<unknown> {
  return {
    engine: () => engine,
    connect: (use) =>
      db.getExecutor().provideConnection(async (connection) => {
        const query = async (sql: string) => (await connection.executeQuery(rawQuery(sql))).rows;
        const protocol = engine === 'postgres' ? await adoptPgSocket(connection, query) : undefined;
        return use({
          run: oneByOne(query),
          destroy: protocol && (() => destroySocket(protocol)),
          lend: (guard, work) =>
            withDriver(db, guardedDriver(connection, guard)).transaction().execute(work),
        });
      }),
  };
}

/**
 * Fences writes through Kysely, to PostgreSQL, MySQL or MariaDB. Each write is a callback that runs
 * in one transaction, after the check of the token, and gets Kysely's `Transaction`.
 */
export function kyselyTarget<Tx>(
  db: KyselyDatabase<Tx>,
  options: SqlTargetOptions = {},
): SqlTarget<Tx> {
  const kysely = db as unknown as Db;
  const engine = has(db, 'getExecutor') && !kysely.isTransaction && engineOf(kysely);
  if (!engine) {
    throw new TypeError(
      'kyselyTarget takes a Kysely instance on PostgresDialect or MysqlDialect, and not a transaction.',
    );
  }
  return sqlTarget('kyselyTarget', databaseOf(kysely, engine) as Database<Tx>, options);
}
