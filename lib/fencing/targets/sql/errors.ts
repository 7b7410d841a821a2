import { WriteUnknownError } from '../../../errors';
import { TargetTimeoutError, WriteMisuseError } from '../../errors';

/**
 * What an error from the server says:
 *
 * - `no-table`: the table does not exist.
 * - `conflict`: the transaction lost to another and was rolled back. A new one may succeed.
 * - `blocked`: a statement gave up waiting.
 * - `denied`: the role may not do that, or the connection that it meant to end is gone.
 * - `ended`: a savepoint is gone, and so is the transaction that made it.
 * - `in-transaction`: the statement is not allowed inside a transaction.
 * - `refused`: the statement failed for another reason, and the connection is alive.
 */
export type ErrorKind =
  'no-table' | 'conflict' | 'blocked' | 'denied' | 'ended' | 'in-transaction' | 'refused';

/** PostgreSQL's SQLSTATEs have five characters, and MySQL's error numbers have four digits. */
const KINDS: [ErrorKind, RegExp][] = [
  ['no-table', /^(42P01|1146)$/],
  // Serialization failure and deadlock. ER_CHECKREAD and ER_LOCK_DEADLOCK.
  ['conflict', /^(40001|40P01|1020|1213)$/],
  // lock_timeout and statement_timeout. innodb_lock_wait_timeout and the two max_*_time settings.
  ['blocked', /^(55P03|57014|1205|1969|3024)$/],
  // Insufficient privilege. ER_NO_SUCH_THREAD and ER_KILL_DENIED_ERROR.
  ['denied', /^(42501|1094|1095)$/],
  ['ended', /^(25P01|3B001|1305)$/],
  ['in-transaction', /^1568$/],
  // Errors of data, constraints, state, access and PL/pgSQL. 25P03 and 25P04 end a connection.
  ['refused', /^(?!25P0[34])(2\w|42|P0)\w{3}$/],
];

/** The fields in which ORMs keep the error that they wrap. */
const WRAPPED = ['cause', 'original', 'meta', 'driverAdapterError'];

/** Undefined for an error that is not the server's answer, such as a closed socket. */
export function kindOf(error: unknown, depth = 5): ErrorKind | undefined {
  if (typeof error !== 'object' || error === null || depth === 0) return undefined;
  const fields = error as Record<string, unknown>;
  // pg's query_timeout has no code.
  if (fields.message === 'Query read timeout') return 'blocked';
  const code = String(fields.originalCode ?? fields.errno ?? fields.code);
  return (
    KINDS.find(([, codes]) => codes.test(code))?.[0] ??
    WRAPPED.map((key) => kindOf(fields[key], depth - 1)).find(Boolean)
  );
}

/** Each conflict means that another transaction got through, so there is no need to back off. */
const MAX_CONFLICTS = 100;

/** Repeats a transaction that lost to another, for as long as `mayRepeat` allows. */
export async function retryConflicts<T>(
  attempt: () => Promise<T>,
  mayRepeat = () => true,
): Promise<T> {
  for (let conflicts = 0; ; conflicts++) {
    try {
      return await attempt();
    } catch (error) {
      if (kindOf(error) !== 'conflict' || conflicts === MAX_CONFLICTS || !mayRepeat()) throw error;
    }
  }
}

export const usedTooLate = (): Error =>
  new WriteMisuseError(
    'tx was used after its fenced write had ended, so the statement has no effect. Await every ' +
      'statement inside the callback.',
  );

export const wouldEndTransaction = (what: string): Error =>
  new WriteMisuseError(
    `${what} is not allowed in a fenced write, because it would end the transaction that holds ` +
      'the fence. Nothing was written. Return from the callback to commit, or throw to roll back.',
  );

export const endedEarly = (cause?: unknown): Error =>
  new WriteUnknownError(
    'its transaction ended inside the callback, as by COMMIT, ROLLBACK, DDL in MySQL, or a ' +
      'deadlock that the callback caught',
    { cause },
  );

export const pausedTooLong = (ms: number): Error =>
  new TargetTimeoutError(
    `The callback of a fenced write sent no statement for ${ms} ms, and nothing was written. A ` +
      'writer that has only a name and a token allows no longer pause: give such a write timeoutMs.',
  );

export const cannotStream = (): Error =>
  new TypeError(
    'In a fenced write a query returns a promise, and takes no callback, cursor or stream. Read ' +
      'a large result in pages.',
  );
