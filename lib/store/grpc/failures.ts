import { status as Code } from '@grpc/grpc-js';
import { StoreError, type StoreFailure } from '../store';

/** How a gRPC call ended. */
export interface Status {
  readonly code: Code;
  readonly details: string;
}

/** A call that etcd, a proxy or gRPC ended with a status other than OK. */
export class StatusError extends StoreError {
  constructor(
    failure: StoreFailure,
    message: string,
    readonly code: Code,
  ) {
    super(failure, message);
  }
}

/** A call that got no reply, although its member answered later calls and kept its leader. */
export class OvertakenError extends StoreError {
  constructor(message: string) {
    super('unanswered', message);
  }
}

export const STALE_TOKEN = /invalid auth token|revision of auth store is old|user name is empty/;
/** With the space, which a host that has the word in its name lacks. */
const UNTRUSTED = / certificate|alert unknown ca/i;
/** How gRPC passes on an exception from one of our codecs. */
const CODEC_FAULT = /^(Request message serialization failure|Response message parsing error)/;

/** etcd gives one code to several unlike refusals, so these go by its messages. */
const REFUSALS: readonly (readonly [RegExp, StoreFailure])[] = [
  [/database space exceeded/, 'no-space'],
  [/requested lease not found/, 'lease-gone'],
  [/too many operations|request is too large|received message larger than max/, 'too-large'],
  [/HTTP status code 413/, 'too-large'],
  [/permission denied|user name not found|authentication (failed|is not enabled)/, 'denied'],
  [STALE_TOKEN, 'denied'],
];

/** Whatever is not known to be a refusal counts as unanswered, since it may have been applied. */
export function errorOf(member: string, { code, details }: Status): Error {
  if (code === Code.INTERNAL && CODEC_FAULT.test(details))
    return new Error(`${member}: ${details}`);
  const refusal = REFUSALS.find(([pattern]) => pattern.test(details))?.[1];
  const failure = refusal ?? (code === Code.INVALID_ARGUMENT ? 'invalid' : 'unanswered');
  // grpc-js ends a failure to connect with this heading, even where it has no note.
  const reason = details.trim().replace(/\. Resolution note:$/, '');
  return new StatusError(failure, `${member}: ${reason}`, code);
}

export const closedError = () => new StoreError('closed', 'the client is closed');

/** Whether the call was refused for want of a current auth token. */
export function needsToken(error: unknown): boolean {
  return error instanceof StoreError && STALE_TOKEN.test(error.message);
}

/** Whether the member refused the call because it has no leader. */
export function lacksLeader(error: unknown): boolean {
  return error instanceof StatusError && error.message.endsWith('etcdserver: no leader');
}

/** Sums up why no member could be used, from the errors of each host's addresses. */
export function noMemberError(hosts: readonly (readonly Error[])[]): StoreError {
  const untrusted = hosts.every((errors) => errors.some(({ message }) => UNTRUSTED.test(message)));
  const reasons = hosts.flat().map(({ message }) => message);
  return new StoreError(untrusted ? 'denied' : 'unanswered', reasons.join('; '));
}
