import type { EventEmitter } from 'node:events';
import type { Pool, QueryConfig, QueryResult, QueryResultRow } from 'pg';
import type { Dialect } from '../sql/dialect';
import { isOrm, type Orm, ormDatabase } from '../sql/orm';
import { type Connection, poolDatabase, SEVERAL_STATEMENTS } from '../sql/pool';
import { postgresDialect } from '../sql/postgres-dialect';
import { endingIn } from '../sql/postgres-text';
import { settingsOf, type SqlTargetOptions } from '../sql/settings';
import { Fences, type SqlTarget } from '../sql/target';

export type { Orm, SqlTarget, SqlTargetOptions };

/** One fenced transaction. `query` is pg's, in its promise form. */
export interface PostgresTx {
  // eslint-disable-next-line @typescript-eslint/no-explicit-any -- pg's own default
  query<Row extends QueryResultRow = any>(
    query: string | QueryConfig<unknown[]>,
    values?: unknown[],
  ): Promise<QueryResult<Row>>;
}

const ignore = (): void => undefined;

/**
 * A client that is checked out has no `error` listener, so the server's ending an idle transaction
 * would crash the process. The next statement fails all the same.
 */
function survive(client: Partial<EventEmitter> | undefined): void {
  client?.off?.('error', ignore).on('error', ignore);
}

async function connect(pool: Pool, { verify }: Dialect): Promise<Connection<PostgresTx>> {
  const client = await pool.connect();
  survive(client);
  return {
    endingIn,
    // With standard_conforming_strings off, a string can hide an ending from endingIn.
    watch: (sql) =>
      Promise.resolve(async () => {
        if (SEVERAL_STATEMENTS.test(sql)) await client.query(verify);
        return false;
      }),
    tx: (guard) => ({
      query(query, values) {
        if (typeof values === 'function' || (typeof query === 'object' && 'submit' in query)) {
          throw new TypeError(
            'tx.query returns a promise, and takes no callback, cursor or stream.',
          );
        }
        return guard(typeof query === 'object' ? query.text : query, () =>
          client.query(query, values),
        );
      },
    }),
    async run(statements) {
      const results = [await client.query<object>(statements.join('; '))].flat();
      return results.at(-1)?.rows ?? [];
    },
    release: () => client.release(),
    destroy() {
      client.release(true);
      // The server's last words may still be unread, and the pool would throw them as its own error.
      survive(client.removeAllListeners('error'));
    },
  };
}

/**
 * Fences writes to PostgreSQL. Each write is a callback that runs in one transaction, after the
 * check of the token.
 *
 * @param orm how to start a transaction and run a statement in it, so that `tx` is the ORM's own
 */
export function postgresTarget<Tx extends object>(
  orm: Orm<Tx>,
  options?: SqlTargetOptions,
): SqlTarget<Tx>;
/**
 * Fences writes to PostgreSQL. Each write is a callback that runs in one transaction on a
 * connection from `pool`, after the check of the token.
 */
export function postgresTarget(pool: Pool, options?: SqlTargetOptions): SqlTarget<PostgresTx>;
export function postgresTarget(
  source: Pool | Orm<object>,
  options: SqlTargetOptions = {},
): SqlTarget<object> | SqlTarget<PostgresTx> {
  const settings = settingsOf('postgresTarget', options);
  if (isOrm(source)) {
    // Drizzle checks a pg client out and does not listen to it either.
    const adopt = (tx: { session?: { client?: EventEmitter } }) => survive(tx.session?.client);
    return new Fences(ormDatabase(source, postgresDialect(settings, 'orm'), adopt), settings);
  }
  if (!('totalCount' in Object(source))) {
    throw new TypeError(
      'postgresTarget takes a pg Pool or { transaction, query }. A single Client will not do, ' +
        'since other statements could join its transaction.',
    );
  }
  const dialect = postgresDialect(settings, 'pool');
  return new Fences(
    poolDatabase(() => connect(source, dialect), dialect),
    settings,
  );
}
