import { inspect } from 'node:util';
import { LockDeniedError, LockError } from '../errors';

/** From sysexits.h and the shell, so that they are unlikely to be a child's own. */
const STATUSES = {
  NO_SUCH_ENTRY: 1,
  USAGE: 64,
  LOCK_UNAVAILABLE: 69,
  INTERNAL: 70,
  CANNOT_LISTEN: 71,
  CANNOT_WRITE: 74,
  LOCK_HELD: 75,
  LOCK_LOST: 76,
  LOCK_DENIED: 77,
  CANNOT_RUN: 126,
  COMMAND_NOT_FOUND: 127,
};

/** Ends the command with an exit code, and without a word where there is no message. */
export class Exit extends Error {
  constructor(
    readonly status: number,
    readonly code?: string,
    message?: string,
  ) {
    super(message);
  }
}

export function failure(code: keyof typeof STATUSES, message: string): Exit {
  return new Exit(STATUSES[code], code, message);
}

export const usage = (message: string) => failure('USAGE', message);

/** The library's options, by the flags that set them. */
const FLAGS: Partial<Record<string, string>> = {
  hosts: '--endpoints',
  'credentials.caFile': '--cacert',
  'credentials.certFile': '--cert',
  'credentials.keyFile': '--key',
  'auth.username': '--user',
  'the auth option': '--user',
  prefix: '--prefix',
  holder: '--holder',
  runId: '--once',
  bearerToken: 'The bearer token',
};

/** Runs a check of the library's or of Node's, and turns its complaint into a usage error. */
export function asUsage<T>(check: () => T): T {
  try {
    return check();
  } catch (error) {
    const terms = new RegExp(`(?<=^| )(${Object.keys(FLAGS).join('|')})\\b`, 'g');
    const message = (error as Error).message.replace(terms, (term) => FLAGS[term] ?? term);
    throw usage(message.replaceAll('\n', ' '));
  }
}

/** How to end after `error`. */
export function failureOf(error: unknown): Exit {
  if (error instanceof Exit) return error;
  if (error instanceof LockDeniedError) {
    return failure(
      'LOCK_DENIED',
      `Access to etcd was denied (${(error.cause as Error).message}). Check --user, --cacert, ` +
        "--cert and --key, and that the user's role may read and write the prefix.",
    );
  }
  if (error instanceof LockError) return failure('LOCK_UNAVAILABLE', error.message);
  return failure('INTERNAL', inspect(error));
}
