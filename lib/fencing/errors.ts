import { LockError, type FencedError, type WriteUnknownError } from '../errors';

const codeOf = (error: unknown) => (error as { code?: unknown } | null | undefined)?.code;

/**
 * By its code, since the error may come from another copy of this package.
 * @internal
 */
export const isFenced = (error: unknown): error is FencedError => codeOf(error) === 'FENCED';

/** @internal */
export const isUnknown = (error: unknown): error is WriteUnknownError =>
  codeOf(error) === 'WRITE_UNKNOWN';

/** A fence, or something that a target keeps beside it, is missing or cannot be read. */
export class FenceDamagedError extends LockError {
  override readonly name = 'FenceDamagedError';
  readonly code = 'FENCE_DAMAGED';
}

/**
 * A call to a target ran out of time, and applied no write. Its `name` is `TimeoutError`, as for the
 * timeouts of Node.js itself.
 */
export class TargetTimeoutError extends LockError {
  override readonly name = 'TimeoutError';
  readonly code = 'TARGET_TIMEOUT';
}

/** The store cannot keep a fence as it is set up: it ignores conditions, for example. */
export class TargetUnsupportedError extends LockError {
  override readonly name = 'TargetUnsupportedError';
  readonly code = 'TARGET_UNSUPPORTED';
}

/** The store turned a request down for a reason other than its token, and changed nothing. */
export class TargetRefusedError extends LockError {
  override readonly name = 'TargetRefusedError';
  readonly code = 'TARGET_REFUSED';
}

/** The program used a write in a way that cannot be fenced, such as inside another write. */
export class WriteMisuseError extends LockError {
  override readonly name = 'WriteMisuseError';
  readonly code = 'WRITE_MISUSE';
}
