import { checkNames, checkNumber } from '../arguments';
import { DAY_MS } from '../clock';
import type { LockName } from '../errors';
import { USUAL_STALL_TIMEOUT_MS } from '../lease/progress-gate';
import type { ClientContext } from './client-context';
import type { Audience, EventSource } from './events';
import { logForm } from './log-form';

/** How long a hold lasts without renewal, and without progress. */
export interface LeaseOptions {
  /**
   * How long a crashed holder blocks others. At least 1,000, and rounded up to whole seconds.
   * Defaults to 10,000.
   */
  ttlMs?: number | undefined;
  /**
   * How long the work may go without progress, or `Infinity`. Defaults to five minutes, or to three
   * times `ttlMs` where that is more.
   */
  stallTimeoutMs?: number | undefined;
}

/** @internal What every hold of one lock has in common. */
export interface LockConfig<Name extends LockName = LockName> extends Audience {
  readonly context: ClientContext;
  readonly name: Name;
  /** Distinct and sorted. */
  readonly names: readonly string[];
  readonly ttlMs: number;
  readonly stallTimeoutMs: number;
  /** How long a call to a target may go without progress, where the hold itself may be idle. */
  readonly callStallMs?: number;
  /** How long after its last progress a hold that no one awaits keeps the process alive. */
  readonly lingerMs: number;
}

/** @internal */
export const LEASE_OPTIONS = ['ttlMs', 'stallTimeoutMs'];
/** @internal */
export const TTL_MS = { min: 1000, max: DAY_MS };

/** @internal Checks a lock's name and options. */
export function configOf<Name extends LockName>(
  emitter: EventSource,
  context: ClientContext,
  given: Name,
  options: LeaseOptions,
): LockConfig<Name> {
  const names = checkNames(given);
  // A copy, so that a later change to the caller's array cannot make `hold.name` untrue.
  const name = (typeof given === 'string' ? given : Object.freeze(given.slice())) as Name;
  const { ttlMs: asked = 10_000 } = options;
  const ttlMs = Math.ceil(checkNumber('ttlMs', asked, TTL_MS) / 1000) * 1000;
  const { stallTimeoutMs = Math.max(USUAL_STALL_TIMEOUT_MS, 3 * ttlMs) } = options;
  checkNumber('stallTimeoutMs', stallTimeoutMs, { min: 1 });
  const lingerMs = options.stallTimeoutMs ?? 3 * ttlMs;
  return { emitter, context, name, names, ttlMs, stallTimeoutMs, lingerMs };
}

/**
 * @internal As {@link configOf}, for holds that are often idle, such as a leader's. By default they
 * have no stall timeout, and only their calls to a target are ended where those make no progress.
 */
export function idleConfigOf(
  emitter: EventSource,
  context: ClientContext,
  name: string,
  { ttlMs, stallTimeoutMs }: LeaseOptions,
): LockConfig<string> {
  const config = configOf(emitter, context, name, { ttlMs, stallTimeoutMs });
  if (stallTimeoutMs !== undefined) return config;
  return {
    ...config,
    stallTimeoutMs: Infinity,
    lingerMs: Infinity,
    callStallMs: config.stallTimeoutMs,
  };
}

/** @internal */
export function logConfig(kind: string, { name, ttlMs, stallTimeoutMs }: LockConfig): string {
  return logForm(kind, { name, ttlMs, stallTimeoutMs });
}
