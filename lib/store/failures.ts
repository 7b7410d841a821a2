import { StoreError, type StoreFailure } from './store';

/** How a gRPC call ended. */
export interface Status {
  readonly code: number;
  readonly details: string;
}

export const CANCELLED = 1;
const INVALID_ARGUMENT = 3;
export const STALE_TOKEN = /invalid auth token|revision of auth store is old|user name is empty/;
/** With the space, which a host that has the word in its name lacks. */
const UNTRUSTED = / certificate|alert unknown ca/i;

/** etcd gives one code to several unlike refusals, so these go by its messages. */
const REFUSALS: readonly (readonly [RegExp, StoreFailure])[] = [
  [/database space exceeded/, 'no-space'],
  [/requested lease not found/, 'lease-gone'],
  [/too many operations|request is too large|received message larger than max/, 'too-large'],
  [/permission denied|authentication (failed|is not enabled)/, 'denied'],
  [STALE_TOKEN, 'denied'],
];

/** The status of a call that ended without one from etcd. */
export const cutShort = (details: string): Status => ({ code: CANCELLED, details });

/** Whatever is not known to be a refusal counts as unanswered, since it may have been applied. */
export function toStoreError(host: string, { code, details }: Status): StoreError {
  const refusal = REFUSALS.find(([pattern]) => pattern.test(details))?.[1];
  const failure = refusal ?? (code === INVALID_ARGUMENT ? 'invalid' : 'unanswered');
  // grpc-js ends a failure to connect with this heading, even where it has no note.
  return new StoreError(failure, `${host}: ${details.trim().replace(/\. Resolution note:$/, '')}`);
}

/** Whether the call was refused for want of a current auth token. */
export function needsToken(error: unknown): boolean {
  return error instanceof StoreError && STALE_TOKEN.test(error.message);
}

/** Sums up why none of the members could be used. */
export function noMemberError(errors: readonly Error[]): StoreError {
  const untrusted = errors.every(({ message }) => UNTRUSTED.test(message));
  const reasons = errors.map(({ message }) => message).join('; ');
  return new StoreError(untrusted ? 'denied' : 'unanswered', reasons);
}
