import { untilAborted } from '../../../../abort';
import {
  type Connection,
  type Database,
  type Engine,
  type Guard,
  guardWhileOpen,
  type Run,
  type WhileOpen,
  type Work,
} from '../database';

/** One connection of a driver, and what the library does with it. */
export interface DriverConnection {
  readonly run: Run;
  readonly batches?: boolean;
  /** Closes it at once, in a way that its pool notices. */
  destroy(): void;
  /** An object that an ORM takes for the connection, and whose statements pass through `guard`. */
  guarded(guard: Guard): object;
}

export interface Driver {
  readonly engine: Engine;
  adopt(connection: object): DriverConnection;
}

/** A driver's connection that has been taken from a pool, or from an ORM's pool. */
export interface Checkout<Tx> {
  readonly connection: object;
  /** Runs the ORM's own transaction on `guarded`, which stands in for the connection. */
  transaction(guarded: object, work: Work<Tx>): PromiseLike<unknown>;
  release(destroyed: boolean): unknown;
}

/** The database behind a pool. The library has the real connection, and the ORM a guarded one. */
export function pooledDatabase<Tx>(
  driver: Driver,
  checkOut: () => Promise<Checkout<Tx>>,
): Database<Tx> {
  return {
    engine: () => driver.engine,
    async connect(use) {
      const checkout = await checkOut();
      const destroyed = new AbortController();
      try {
        await use(connectionOf(driver, checkout, destroyed));
      } finally {
        await checkout.release(destroyed.signal.aborted);
      }
    },
  };
}

function connectionOf<Tx>(
  driver: Driver,
  checkout: Checkout<Tx>,
  destroyed: AbortController,
): Connection<Tx> {
  const connection = driver.adopt(checkout.connection);
  const { signal } = destroyed;
  // mysql2 never answers a statement whose connection it has destroyed.
  const whileOpen: WhileOpen = async (execute) => {
    signal.throwIfAborted();
    return untilAborted(execute(), signal);
  };
  return {
    batches: connection.batches,
    run: async (statements) =>
      statements.length > 0 ? whileOpen(() => connection.run(statements)) : [],
    destroy() {
      if (signal.aborted) return;
      destroyed.abort();
      connection.destroy();
    },
    lend: (guard, work) =>
      checkout.transaction(connection.guarded(guardWhileOpen(guard, whileOpen)), work),
  };
}

const ignore = (): void => undefined;

/**
 * A connection that is checked out may have no `error` listener, so the server's closing it would
 * crash the process. Its next statement fails all the same.
 */
export function ignoreErrorEvents(connection: NodeJS.EventEmitter): void {
  connection.off('error', ignore);
  connection.on('error', ignore);
}

/** Splits the arguments of a driver's `query(sql, values?, callback?)`. */
export function withoutCallback(
  args: unknown[],
): [args: unknown[], callback?: (error: unknown, ...results: unknown[]) => void] {
  const last = args.at(-1);
  return typeof last === 'function' ? [args.slice(0, -1), last as () => void] : [args];
}

/** The text of a query that is given as a string, or as pg's or mysql2's object of options. */
export function textOf(query: unknown): string {
  const { text, sql } = Object(query) as { text?: unknown; sql?: unknown };
  return [query, text, sql].find((each) => typeof each === 'string') ?? '';
}
