// What the SQL targets need from a driver or an ORM. Each adapter implements `Database`.
import type { Target } from '../../target';

/** A target whose every write is one transaction: a callback that is given `tx`. */
export type SqlTarget<Tx> = Target<(tx: Tx) => unknown, unknown>;

export type Engine = 'postgres' | 'mysql';

/** Runs the library's own statements in order, and resolves to the rows of the last. */
export type Run = (statements: readonly string[]) => Promise<readonly unknown[]>;

/** What runs inside a transaction, which commits if it resolves and rolls back if it rejects. */
export type Work<Tx> = (tx: Tx) => Promise<void>;

/** Every statement of a `tx` passes through its write's guard. */
export interface Guard {
  /**
   * Calls `execute` after the statements before it have ended, or refuses the statement. Resolves
   * to `undefined` for an ORM's own `BEGIN`, `COMMIT` and `ROLLBACK`, which the library sends itself.
   */
  send<T>(sql: string, execute: () => PromiseLike<T>): Promise<T | undefined>;
  /** Throws where `send` would refuse the statement. For a call that cannot be put off. */
  admit(sql: string): void;
}

/** One connection, for the length of one transaction. */
export interface Connection<Tx> {
  readonly run: Run;
  /** Whether `run` sends all its statements in one request. */
  readonly batches?: boolean;
  /** Whether an ORM has begun the transaction already, and will end it once `use` settles. */
  readonly managed?: boolean;
  /** Whether some statements of `tx` may go past the guard unread. */
  readonly opaque?: boolean;
  /** Closes the connection at once. Absent where the driver has no way to. */
  readonly destroy?: () => void;
  /** Awaits what a callback returns, where the driver's own transaction does more than `await`. */
  readonly awaitResult?: (result: unknown) => Promise<unknown>;
  /** Gives `work` the transaction object of the driver or the ORM, behind `guard`. */
  lend(guard: Guard, work: Work<Tx>): PromiseLike<unknown>;
}

export interface Database<Tx> {
  engine(): Engine | Promise<Engine>;
  /** Takes a connection from the pool, and gives it back once `use` settles. */
  connect(use: (connection: Connection<Tx>) => Promise<void>): PromiseLike<unknown>;
}

/** A `run` for a connection that takes one statement at a time. */
export function oneByOne(query: (sql: string) => PromiseLike<unknown>): Run {
  return async (statements) => {
    let rows: unknown;
    for (const sql of statements) rows = await query(sql);
    return Array.isArray(rows) ? (rows as unknown[]) : [];
  };
}

/** Runs a statement on a connection that may be closed by now, or close meanwhile. */
export type WhileOpen = <T>(execute: () => PromiseLike<T>) => Promise<T>;

/** A guard whose statements fail once their connection has closed. */
export const guardWhileOpen = (guard: Guard, whileOpen: WhileOpen): Guard => ({
  admit: (sql) => guard.admit(sql),
  send: (sql, execute) => guard.send(sql, () => whileOpen(execute)),
});

/** Whether `value` has every one of `keys`. It tells drivers and ORMs apart without loading any. */
export function has(value: unknown, ...keys: string[]): boolean {
  return keys.every((key) => key in Object(value));
}
