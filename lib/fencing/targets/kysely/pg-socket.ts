// Kysely shows no one the pg client of a connection, and does not listen for its errors.
import type { DatabaseConnection } from 'kysely';
import type { PgProtocol } from '../sql/drivers/pg';

const protocols = new WeakMap<DatabaseConnection, PgProtocol>();

/** A pg client answers each of these with an `error` event, which throws where no one listens. */
const FATAL_EVENTS: unknown[] = ['error', 'errorMessage', 'end'];

function surviveFatalEvents(protocol: PgProtocol): void {
  const emit = protocol.emit.bind(protocol);
  protocol.emit = (event, ...args: unknown[]) => {
    try {
      return emit(event, ...args);
    } catch (error) {
      if (!FATAL_EVENTS.includes(event)) throw error;
      // The client has failed its queries by now, and refuses any more.
      return true;
    }
  };
}

/**
 * Finds the socket of a Kysely connection, and keeps its closing from crashing the process. pg hands
 * it to any query that has a `submit` method. This one declines to be sent, so it costs no round trip.
 */
export async function adoptPgSocket(
  connection: DatabaseConnection,
  execute: (sql: string) => Promise<unknown>,
): Promise<PgProtocol> {
  const known = protocols.get(connection);
  if (known) return known;

  let settle: (error: unknown) => void = () => undefined;
  const settled = new Promise((resolve) => (settle = resolve));
  // A String, so that Kysely's log and other drivers can still read it as one.
  const query = Object.assign(new String('-- etcd-fenced-lock adopts this connection'), {
    submit(given: PgProtocol) {
      protocols.set(connection, given);
      surviveFatalEvents(given);
      return new Error('Not sent.');
    },
    handleError: settle,
    then: (resolve: (result: object) => void) => settled.then(() => resolve({ rows: [] })),
  });
  const refusal = await execute(query as unknown as string).catch((error: unknown) => error);
  const protocol = protocols.get(connection);
  if (!protocol) {
    throw new TypeError("kyselyTarget needs Kysely's own PostgresDialect, on a pg Pool.", {
      cause: refusal,
    });
  }
  return protocol;
}
