import {
  type Database,
  type Engine,
  type Guard,
  has,
  oneByOne,
  type SqlTarget,
} from '../sql/database';
import { columnsOf } from '../sql/dialects/dialect';
import { textOf } from '../sql/drivers/driver';
import { wouldEndTransaction } from '../sql/errors';
import type { SqlTargetOptions } from '../sql/settings';
import { sqlTarget } from '../sql/target';

export type { SqlTarget, SqlTargetOptions };

/** A Prisma client, whose `$transaction` gives its callback a `Tx`. */
export interface PrismaDatabase<Tx> {
  $transaction(callback: (tx: Tx) => Promise<never>): Promise<unknown>;
}

/** One operation, as a client extension sees it. A raw query has no model. */
interface Operation {
  readonly model?: string;
  readonly args: unknown;
  readonly query: (args: unknown) => PromiseLike<unknown>;
}

/** What is used of a client. Its full type exists only once it has been generated. */
interface Client {
  $extends(extension: { query: { $allOperations(operation: Operation): unknown } }): Client;
  $transaction(work: (tx: Client) => Promise<void>, options: object): Promise<unknown>;
  $queryRawUnsafe(sql: string): PromiseLike<unknown[]>;
}

/** The hold bounds a write, not Prisma's own few seconds. This is the longest that a timer waits. */
const NO_LIMITS = { maxWait: 2 ** 31 - 1, timeout: 2 ** 31 - 1 };

const engines = new WeakMap<Client, Engine>();

/** A client has no public word for its provider, so the server is asked, once. */
async function engineOf(prisma: Client): Promise<Engine> {
  let engine = engines.get(prisma);
  if (engine) return engine;
  const [row] = await prisma.$queryRawUnsafe('SELECT version() AS version');
  const version = String(columnsOf(row)[0]);
  if (version.startsWith('PostgreSQL')) engine = 'postgres';
  else if (/^\d/.test(version)) engine = 'mysql';
  else throw new TypeError(`prismaTarget needs PostgreSQL, MySQL or MariaDB, not ${version}.`);
  engines.set(prisma, engine);
  return engine;
}

/** The text of a raw query. An operation on a model cannot end a transaction, except by failing. */
const sqlOf = ({ model, args }: Operation): string =>
  model ? '' : textOf(Array.isArray(args) ? args[0] : args);

/** Prisma keeps its connections to itself, so an extension guards each operation instead. */
function connect(prisma: Client, use: Parameters<Database<Client>['connect']>[0]) {
  let guard: Guard | undefined;
  /** The library's statement under way. It runs only in a turn of its own at the guard. */
  let own: string | undefined;
  const extended = prisma.$extends({
    query: {
      async $allOperations(operation) {
        const sql = sqlOf(operation);
        const execute = async () => ({ result: await operation.query(operation.args) });
        if (sql === own) own = undefined;
        else if (guard) return (await guard.send(sql, execute).then(orRefuse)).result;
        return (await execute()).result;
      },
    },
  });
  const inTransaction = (tx: Client) =>
    use({
      managed: true,
      run: oneByOne((sql) => tx.$queryRawUnsafe((own = `${sql} -- fence`))),
      lend(given, work) {
        guard = given;
        return work(tx);
      },
    });
  return extended.$transaction(inTransaction, NO_LIMITS);
}

function orRefuse<T>(sent: T | undefined): T {
  if (!sent) throw wouldEndTransaction('COMMIT or ROLLBACK');
  return sent;
}

/**
 * Fences writes through Prisma, to PostgreSQL, MySQL or MariaDB. Each write is a callback that runs
 * in one transaction, after the check of the token, and gets what that of `$transaction` gets.
 */
export function prismaTarget<Tx>(
  prisma: PrismaDatabase<Tx>,
  options: SqlTargetOptions = {},
): SqlTarget<Tx> {
  if (!has(prisma, '$transaction', '$extends', '$connect')) {
    throw new TypeError('prismaTarget takes a PrismaClient, and not a transaction.');
  }
  const client = prisma as unknown as Client;
  const database: Database<Client> = {
    engine: () => engineOf(client),
    connect: (use) => connect(client, use),
  };
  return sqlTarget('prismaTarget', database as Database<Tx>, options);
}
