/** One name, or the several names of a lock that takes all of them or none. */
export type LockName = string | readonly string[];

/** Why a hold ended before its release, or `released` for a use of it afterwards. */
export type LossReason = 'stalled' | 'expired' | 'revoked' | 'fenced' | 'closed' | 'released';

/** Quotes users' text for a message, so that it cannot pass for the message's own words. */
export function quote(text: LockName): string {
  return JSON.stringify(text);
}

/** The base of every error that this library throws, other than for bad arguments. */
export abstract class LockError extends Error {
  abstract readonly code: string;
}

/** @internal */
export const NESTING =
  'A withLock that is nested in another of the same name waits for it, unless both locks have reentrant: true';

/** `timeoutMs` ran out while another caller held the lock. */
export class LockHeldError extends LockError {
  override readonly name = 'LockHeldError';
  readonly code = 'LOCK_HELD';
  /** The `holder` name of the caller that had the lock when last seen. */
  readonly holder: string;

  /** @param caller - The `holder` name of the caller that gave up. */
  constructor(lock: LockName, holder: string, timeoutMs: number, caller?: string) {
    super(
      `Lock ${quote(lock)} is held by ${quote(holder)} and was not free within ${timeoutMs} ms. ` +
        'Try again later, or raise timeoutMs.' +
        (holder === caller ? ` That holder is this client's own name. ${NESTING}.` : ''),
    );
    this.holder = holder;
  }
}

const LOSSES: Record<LossReason, string> = {
  stalled: `the work made no progress for stallTimeoutMs. Call hold.progress() as it advances, or wrap a long step in hold.waitFor() or hold.blockFor()`,
  expired:
    'its lease was not renewed in time. The process was paused, etcd was out of reach, or the event loop was blocked by work that used neither hold.progress() nor hold.blockFor(); raise ttlMs if that is normal here',
  revoked: 'its entry or its lease was removed from etcd. Another caller may hold the lock now',
  fenced: 'a target has seen a higher token. Stop the work: another caller has taken over',
  closed: 'its client was closed. Finish the work before close(), or raise graceMs',
  released: 'it was released. Await every use of a hold before releasing it',
};

/** @internal What is known of one loss beyond its reason. As a cause, it ends the error's message. */
export class LossDetail extends Error {
  override readonly name = 'LossDetail';
}

/** How the work ended, where `withLock` ran it. */
export interface LossDetails extends ErrorOptions {
  completed?: boolean;
  value?: unknown;
}

/** The hold ended before its release. */
export class LockLostError extends LockError {
  override readonly name = 'LockLostError';
  readonly code = 'LOCK_LOST';
  readonly reason: LossReason;
  /** From `withLock`: whether the callback returned, although it ran partly without the lock. */
  readonly completed: boolean;
  /** From `withLock`: what the callback returned, where it `completed`. */
  readonly value: unknown;

  constructor(lock: LockName, reason: LossReason, details: LossDetails = {}) {
    const detail = details.cause instanceof LossDetail ? ` ${details.cause.message}` : '';
    super(`Lock ${quote(lock)} is no longer held: ${LOSSES[reason]}.${detail}`, details);
    this.reason = reason;
    this.completed = details.completed ?? false;
    this.value = details.value;
  }
}

/** etcd gave no answer, or has no majority or no space. */
export class LockUnavailableError extends LockError {
  override readonly name = 'LockUnavailableError';
  readonly code = 'LOCK_UNAVAILABLE';
  /** The members that were tried. */
  readonly hosts: readonly string[];

  constructor(hosts: readonly string[], problem: string, options?: ErrorOptions) {
    super(`etcd at ${hosts.join(', ')} ${problem}`, options);
    this.hosts = hosts;
  }
}

/** etcd refused the credentials or the permission, or its certificate is not trusted. */
export class LockDeniedError extends LockError {
  override readonly name = 'LockDeniedError';
  readonly code = 'LOCK_DENIED';

  constructor(detail: string, options?: ErrorOptions) {
    super(
      `Access to etcd was denied (${detail}). Check the auth and credentials options, and that ` +
        "the user's role may read and write the client's prefix.",
      options,
    );
  }
}

/** The hosts cannot keep a lock safe: they belong to two clusters, or run a faulty release of etcd. */
export class LockClusterError extends LockError {
  override readonly name = 'LockClusterError';
  readonly code = 'LOCK_CLUSTER';
}

/** The client is closed. */
export class LockClosedError extends LockError {
  override readonly name = 'LockClosedError';
  readonly code = 'LOCK_CLOSED';

  constructor() {
    super('The LockClient is closed. Make a new one to take further locks.');
  }
}

/** The target has seen a higher token, and changed nothing. */
export class FencedError extends LockError {
  override readonly name = 'FencedError';
  readonly code = 'FENCED';
  /** The token that was refused. */
  readonly token: number;
  /** The highest token that the target has seen. */
  readonly highest: number;

  constructor(token: number, highest: number, options?: ErrorOptions) {
    super(
      `Token ${token} was refused, because the target has seen token ${highest}. Nothing was ` +
        'written. Stop the work: a later holder has taken over. If no later holder exists, etcd ' +
        'was probably restored or replaced, and its tokens went back: restore it with ' +
        `--bump-revision ${highest} --mark-compacted ("Restoring a snapshot" in docs/operations.md).`,
      options,
    );
    this.token = token;
    this.highest = highest;
  }
}

/** A write may or may not have been applied. */
export class WriteUnknownError extends LockError {
  override readonly name = 'WriteUnknownError';
  readonly code = 'WRITE_UNKNOWN';

  constructor(detail: string, options?: ErrorOptions) {
    super(
      `The write may or may not have been applied (${detail}). Read the target before repeating it.`,
      options,
    );
  }
}
