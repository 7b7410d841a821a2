import { checkNumber, checkOptions, checkSignal } from '../arguments';
import { LockHeldError, type LockName } from '../errors';
import type { LeasePool } from '../lease/pool';
import { encodeLabel, type Claim } from '../queue/claim';
import type { Entry, Route } from '../queue/entry';
import type { Request } from '../queue/request';
import { announce } from './events';
import { LockHold } from './lock-hold';
import type { LockConfig } from './config';

/** How long to wait for a lock. */
export interface WaitOptions {
  /**
   * Bounds the whole acquisition, a silent etcd included. Zero tries once. Without it, the caller
   * waits for as long as the lock is held.
   */
  timeoutMs?: number | undefined;
  /** Ends the wait with the signal's reason. After the grant it aborts `hold.signal` instead. */
  signal?: AbortSignal | undefined;
}

export const WAIT_OPTIONS = ['timeoutMs', 'signal'];

/** @internal */
export function checkWaitOptions(what: string, options: WaitOptions, known = WAIT_OPTIONS): void {
  checkOptions(what, options, known);
  checkSignal(options.signal);
  if (options.timeoutMs !== undefined) checkNumber('timeoutMs', options.timeoutMs, { min: 0 });
}

/** A request whose outcome is a hold, or a rejection, and the events on the way. */
class Acquisition<Name extends LockName> implements Request {
  readonly name: Name;
  readonly names: readonly string[];
  readonly holder: string;
  readonly leases: LeasePool;
  readonly timeoutMs: number;
  readonly signal: AbortSignal | undefined;
  readonly startedAt: number;

  constructor(
    private readonly terms: LockConfig<Name>,
    readonly claim: Claim,
    options: WaitOptions,
    private readonly value: string | undefined,
    private readonly resolve: (hold: LockHold<Name>) => void,
    private readonly reject: (error: unknown) => void,
  ) {
    this.name = terms.name;
    this.names = terms.names;
    this.holder = terms.core.holder;
    this.leases = terms.core.queues.pool(terms.ttlMs);
    this.timeoutMs = options.timeoutMs ?? Infinity;
    this.signal = options.signal;
    this.startedAt = terms.core.requester.clock.now();
  }

  get route(): Route {
    return this.terms.core.queues;
  }

  label(): string {
    const { holder, claim, value } = this;
    return encodeLabel({ holder, claim, queuedAt: Date.now(), value });
  }

  queued(token: number): void {
    announce(this.terms, 'queued', () => ({ ...this.#summary(), token }));
  }

  granted(entry: Entry): void {
    this.resolve(new LockHold(this.terms, entry, this.claim.mode === 'exclusive', this.signal));
    announce(this.terms, 'acquired', () => ({ ...this.#summary(), token: entry.token }));
  }

  failed(error: unknown): void {
    this.reject(error);
    announce(this.terms, 'failed', () => ({ ...this.#summary(), error }));
  }

  #summary(): { name: Name; waitedMs: number } {
    return { name: this.name, waitedMs: this.terms.core.requester.clock.now() - this.startedAt };
  }
}

/** @internal The one acquisition from which every public form derives. */
export function acquire<Name extends LockName>(
  terms: LockConfig<Name>,
  claim: Claim,
  options: WaitOptions,
  value?: string,
): Promise<LockHold<Name>> {
  return new Promise((resolve, reject) => {
    terms.core.queues.request(new Acquisition(terms, claim, options, value, resolve, reject));
  });
}

/** @internal */
export function tryAcquire<Name extends LockName>(
  terms: LockConfig<Name>,
  claim: Claim,
): Promise<LockHold<Name> | null> {
  return acquire(terms, claim, { timeoutMs: 0 }).catch((error: unknown) => {
    if (error instanceof LockHeldError) return null;
    throw error;
  });
}
