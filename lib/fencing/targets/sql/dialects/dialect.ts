import type { Fence } from '../../../target';
import type { Run } from '../database';

/** The statements around a transaction. The last two undo whatever `begin` did to the connection. */
export interface Boundaries {
  readonly begin: readonly string[];
  readonly commit: readonly string[];
  readonly rollback: readonly string[];
}

/** Which transaction the boundaries are for. */
export interface TransactionOptions {
  /** Whether an ORM has begun it already, and will end it. */
  readonly managed: boolean;
  /** For a fenced write: the lock names that it writes under. */
  readonly names?: readonly string[];
  /** The ORM's `SET TRANSACTION` statements. */
  readonly characteristics?: readonly string[];
}

/** Which writes a raise ends: all, or those that the server has not heard of for `idleTimeoutMs`. */
export type Evicted = 'all' | 'silent';

/** Is called after a statement, and gives true where that has ended the transaction. */
export type HasEnded = (failed: boolean) => Promise<boolean>;

/**
 * The statements of one database. Users' text appears in them only as hex.
 *
 * The floor is the row whose name is empty, which no lock's name is. Statements that read fences
 * yield the columns token, format and is_floor, in that order.
 */
export interface Dialect {
  /** The `CREATE TABLE` statement. */
  readonly ddl: string;
  /** Creates the table, though others may be doing the same. */
  readonly create: readonly string[];
  boundaries(options: TransactionOptions): Boundaries;

  /**
   * Lowers no fence, and yields the fences and the floor. A fourth column is 1 where every user who
   * may raise a fence is known to be allowed to end this user's connections.
   */
  raise(fence: Fence): readonly string[];
  /** Whether `raise` changes nothing where one name refuses, and so needs no boundaries. */
  readonly raisesAlone: boolean;
  /** The statements that end older holders' writes which keep a raise waiting. */
  evictions(fence: Fence, which: Evicted, run: Run): Promise<readonly string[]>;
  /**
   * Yields the fences, and keeps them from rising until the transaction ends.
   *
   * @param isEvictable - What `raise` has said in its fourth column.
   */
  check(fence: Fence, isEvictable?: boolean): string;
  /** Yields the floor, if there is one. */
  readonly floor: string;

  /** Does nothing, but fails on a dead connection and in an aborted transaction. */
  readonly ping: string;
  /** The keyword by which `sql` would end the transaction, if any. */
  endingIn(sql: string): string | undefined;
  /** Is called before each statement that `endingIn` has passed. It may refuse the statement too. */
  watch(sql: string, run: Run): Promise<HasEnded>;

  raiseFloor(floor: number): string;
  /** Deletes the rows of these names, which are in hex, and waits for no other row. */
  remove(names: readonly string[]): string;
  /** The table's name, quoted. */
  readonly table: string;
  /** The expression that gives the name column in hex. */
  readonly nameInHex: string;
  /** The literal for the bytes that `hex` spells. */
  bytes(hex: string): string;
}

export const hexOf = (name: string): string => Buffer.from(name).toString('hex');

/** Pools and ORMs differ in how they name a column, so columns are read by position. */
export const columnsOf = (row: unknown): unknown[] => Object.values(row as object);

/** A savepoint lasts as long as its transaction, so its release shows that the transaction has. */
export const MARK = 'SAVEPOINT fenced_write';
export const RELEASE_MARK = `RELEASE ${MARK}`;
