import { LockClosedError, LockClusterError, LockDeniedError } from '../errors';
import { LockUnavailableError } from '../errors';
import { StoreError } from '../store/store';

/** The error for a caller who has waited `ms` for an answer. */
export function noAnswerError(
  hosts: readonly string[],
  ms: number,
  cause: Error | undefined,
): LockUnavailableError {
  const problem =
    `gave no answer, or had no majority, for ${ms} ms${cause ? ` (${cause.message})` : ''}. ` +
    'Check that it is running and can be reached, and that both sides use TLS or neither does.';
  return new LockUnavailableError(hosts, problem, cause && { cause });
}

/** The public error for a store's failure. Any other error is returned as it is. */
export function toPublicError(hosts: readonly string[], cause: unknown): unknown {
  if (!(cause instanceof StoreError)) return cause;
  switch (cause.failure) {
    case 'closed':
      return new LockClosedError();
    case 'denied':
      return new LockDeniedError(cause.message, { cause });
    case 'unsafe':
      return new LockClusterError(cause.message, { cause });
    case 'no-space': {
      const problem = 'is out of space. Compact and defragment it, then disarm its NOSPACE alarm.';
      return new LockUnavailableError(hosts, problem, { cause });
    }
    case 'too-large':
      return new RangeError(`The request is too large for etcd (${cause.message}).`, { cause });
    default:
      return new LockUnavailableError(hosts, `failed (${cause.message}).`, { cause });
  }
}
