// What the driver's errors mean. They are told apart by code, so the driver need not be loaded here.
import type { MongoError } from 'mongodb';

const MAX_TIME_EXPIRED = 50;
const WRITE_CONFLICT = 112;
const NO_SUCH_TRANSACTION = 251;
const LIFETIME_EXCEEDED = 290;
const INTERRUPTED = 11601;

const codeOf = (error: unknown) => (error as { code?: unknown } | undefined)?.code;

/** The operation ran into its `maxTimeMS`. The driver reports that as the cause of its own error. */
export const ranOutOfTime = (error: unknown) =>
  [error, (error as Error).cause].some((each) => codeOf(each) === MAX_TIME_EXPIRED);

export const conflicted = (error: unknown) => codeOf(error) === WRITE_CONFLICT;

/** The server has ended the transaction, as it does after an error, an eviction or its time limit. */
export const wasAborted = (error: unknown) =>
  [NO_SUCH_TRANSACTION, LIFETIME_EXCEEDED, INTERRUPTED].includes(codeOf(error) as number);

/** Whether a commit's error is the server's word that the transaction will never commit. */
export const ruledOutCommit = (error: unknown) =>
  typeof codeOf(error) === 'number' &&
  (error as MongoError).hasErrorLabel('TransientTransactionError');
