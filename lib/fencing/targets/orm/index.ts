// `{ transaction, query }`, which postgresTarget and mysqlTarget take for any other ORM.
import type { Knex } from 'knex';
import { checkType } from '../../../arguments';
import { sessionOf, transactionOn } from '../drizzle/transaction';
import { checkOut, driverOf } from '../knex/checkout';
import { type Connection, type Database, has, oneByOne } from '../sql/database';
import {
  type Checkout,
  type Driver,
  ignoreErrorEvents,
  pooledDatabase,
} from '../sql/drivers/driver';
import { promiseApiOf } from '../sql/drivers/mysql2';
import { isPgPool } from '../sql/drivers/pg';
import { checkoutOn, findClient, followPool } from './pg-client';
import { lendWatched, watched } from './watched';

/** How to reach a database through an ORM that has no target of its own. */
export interface Orm<Tx> {
  /** Runs `work` in a new transaction, not a nested one: commits if it resolves, else rolls back. */
  transaction(work: (tx: Tx) => Promise<void>): PromiseLike<unknown>;
  /** Runs one statement with no parameters in `tx`. Resolves to its rows, or the driver's result. */
  query(tx: Tx, sql: string): PromiseLike<unknown>;
  /** The pg `Pool` that the ORM runs on. PostgreSQL needs it, for any ORM but Knex and Drizzle. */
  pool?: NodeJS.EventEmitter | undefined;
}

export const isOrm = (source: unknown): source is Orm<object> =>
  typeof source === 'object' && has(source, 'transaction');

/** The ORMs whose statements only their own target can see, by members of their transactions. */
const OWN_TARGETS: [members: string[], orm: string, target: string, subpath: string][] = [
  [['$queryRaw'], 'Prisma', 'prismaTarget(prisma)', 'prisma'],
  [['getExecutor'], 'Kysely', 'kyselyTarget(db)', 'kysely'],
  [['queryRunner'], 'TypeORM', 'typeormTarget(dataSource)', 'typeorm'],
  [['sequelize'], 'Sequelize', 'sequelizeTarget(sequelize)', 'sequelize'],
  [['unsafe', 'savepoint'], 'postgres.js', 'postgresTarget(sql)', 'postgres'],
  [['_', 'session'], 'Drizzle on this driver', 'drizzleTarget(db)', 'drizzle'],
];

function refuseKnownOrm(tx: object): void {
  const known = OWN_TARGETS.find(([members]) => has(tx, ...members));
  if (!known) return;
  const [, orm, target, subpath] = known;
  throw new TypeError(
    `{ transaction, query } cannot fence every statement of ${orm}. Use ${target}, from ` +
      `etcd-fenced-lock/${subpath}.`,
  );
}

/** The driver's connection under `tx`, where the ORM can be run on a guarded one. */
async function checkoutOf(tx: object, driver: Driver): Promise<Checkout<object> | undefined> {
  if (driverOf(tx) === driver) return checkOut(tx as Knex);
  const session = sessionOf(tx);
  if (!session || !has(session.client, 'query', 'connection')) return undefined;
  const isMysql = driver.engine === 'mysql';
  return {
    connection: isMysql ? (Reflect.get(session.client, 'connection') as object) : session.client,
    transaction: (guarded, work) =>
      transactionOn(session, isMysql ? promiseApiOf(guarded) : guarded, work),
    release: () => undefined,
  };
}

/** Takes rows, or the `{ rows }` of pg, or the `[rows, fields]` of mysql2. */
function rowsOf(result: unknown): unknown {
  if (Array.isArray(result)) return Array.isArray(result[0]) ? result[0] : result;
  return (result as { rows?: unknown[] } | null | undefined)?.rows;
}

/** Refuses an ORM unless a statement that `query` sends would be seen, as a raw ROLLBACK must be. */
async function checkVisible<Tx extends object>(orm: Orm<Tx>, tx: Tx): Promise<void> {
  const [probe, seen] = ['SELECT 1', new Error('The statement was seen.')];
  const proxy = watched(tx, {
    admit(sql) {
      if (sql === probe) throw seen;
    },
    track: () => undefined,
  });
  const outcome = await (async () => orm.query(proxy, probe))().catch((error: unknown) => error);
  if (outcome === seen) return;
  throw new TypeError(
    '{ transaction, query } cannot see the statements of this ORM, because query does not pass ' +
      'the SQL as the first argument of a method of tx. Use postgresTarget(pool) or ' +
      'mysqlTarget(pool), and run the ORM on the tx that it gives.',
    { cause: outcome },
  );
}

/** For MySQL, where a write makes the server refuse what follows the end of its transaction. */
function opaqueConnection<Tx extends object>(orm: Orm<Tx>, tx: Tx): Connection<Tx> {
  if (has(tx, 'on', 'off')) ignoreErrorEvents(tx as NodeJS.EventEmitter);
  return {
    managed: true,
    opaque: true,
    run: oneByOne(async (sql) => rowsOf(await orm.query(tx, sql))),
    // A statement counts as progress once it ends.
    lend: (guard, work) =>
      lendWatched(
        tx,
        guard,
        work,
        (call) => void guard.send('', () => call).catch(() => undefined),
      ),
  };
}

/** Uses a connection on which the ORM has begun a transaction, and will end it. */
async function useManaged(
  driver: Driver,
  checkout: Checkout<object>,
  use: (connection: Connection<object>) => Promise<void>,
): Promise<void> {
  await pooledDatabase(driver, () => Promise.resolve(checkout)).connect((connection) =>
    use({ ...connection, managed: true }),
  );
}

export function ormDatabase(orm: Orm<object>, driver: Driver): Database<object> {
  for (const key of ['transaction', 'query']) {
    checkType(`${key} in { transaction, query }`, Reflect.get(orm, key), 'function');
  }
  // The ORM itself has both members too, in the case of Sequelize and TypeORM.
  if (has(orm, 'connectionManager')) refuseKnownOrm({ sequelize: orm });
  if (has(orm, 'createQueryRunner')) refuseKnownOrm({ queryRunner: orm });
  if (orm.pool !== undefined) {
    if (driver.engine !== 'postgres' || !isPgPool(orm.pool)) {
      throw new TypeError('pool in { transaction, query } must be a pg Pool, for postgresTarget.');
    }
    followPool(orm.pool);
  }
  return {
    engine: () => driver.engine,
    connect: async (use) =>
      orm.transaction(async (tx) => {
        const checkout = await checkoutOf(tx, driver);
        if (checkout) return useManaged(driver, checkout, use);
        refuseKnownOrm(tx);
        await checkVisible(orm, tx);
        if (driver.engine === 'mysql') return use(opaqueConnection(orm, tx));
        const client = await findClient((sql) => orm.query(tx, sql));
        await useManaged(driver, checkoutOn(client, tx), (connection) =>
          use({
            ...connection,
            lend: (guard, work) => connection.lend(guard, () => lendWatched(tx, guard, work)),
          }),
        );
      }),
  };
}
