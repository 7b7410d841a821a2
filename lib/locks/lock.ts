import { inspect } from 'node:util';
import { checkOptions, checkType } from '../arguments';
import type { LockName } from '../errors';
import { EXCLUSIVE, SHARED, type Claim } from '../queue/claim';
import { acquire, checkWaitOptions, tryAcquire, WAIT_OPTIONS, type WaitOptions } from './acquire';
import { contextOf, type LockClient } from './client';
import { isEventName, LockEmitter, type LockEvents } from './events';
import type { LockHold } from './lock-hold';
import type { Hold } from './hold';
import { runOnce, type OnceOptions, type OnceResult } from './once';
import { runReentrant } from './reentrancy';
import { runUnder } from './run';
import { LEASE_OPTIONS, logTerms, termsOf, type LeaseOptions, type LockConfig } from './config';

/** What every hold of a lock has in common. */
export interface LockOptions extends LeaseOptions {
  /**
   * Lets a `withLock` or `once` that is nested in another's callback join its hold, where it would
   * otherwise wait for it. Both locks must be reentrant, and of one client.
   */
  reentrant?: boolean | undefined;
}

/** Whether a caller needs the lock to itself, as it does by default. */
export interface ModeOptions {
  /** Shared holds overlap each other, and wait only for exclusive ones that came earlier. */
  mode?: 'exclusive' | 'shared' | undefined;
}

/** The options of `withLock` and `acquire`. */
export type AcquireOptions = WaitOptions & ModeOptions;

const LOCK_OPTIONS = [...LEASE_OPTIONS, 'reentrant'];
const ACQUIRE_OPTIONS = [...WAIT_OPTIONS, 'mode'];

function claimFor({ mode = 'exclusive' }: { mode?: unknown }): Claim {
  if (mode === 'exclusive') return EXCLUSIVE;
  if (mode === 'shared') return SHARED;
  throw new RangeError("mode must be 'exclusive' or 'shared'.");
}

class Lock<Name extends LockName = string> extends LockEmitter {
  readonly #terms: LockConfig<Name>;
  readonly #reentrant: boolean;

  constructor(client: LockClient, name: Name, options: LockOptions = {}) {
    super();
    checkOptions('Lock', options, LOCK_OPTIONS);
    const { reentrant = false } = options;
    checkType('reentrant', reentrant, 'boolean');
    this.#reentrant = reentrant;
    this.#terms = termsOf(this, contextOf(client), name, options);
  }

  /**
   * Waits its turn, runs `fn`, releases, and returns `fn`'s value. Rejects with `LockLostError`
   * where the hold was lost before `fn` ended.
   */
  withLock<T>(fn: (hold: Hold<Name>) => T, options: AcquireOptions = {}): Promise<Awaited<T>> {
    return this.#withLock(fn, options);
  }

  /** Listens for the next such event, as on any emitter. */
  override once<E extends keyof LockEvents>(event: E, listener: LockEvents[E]): this;
  /**
   * As `withLock`, unless a run with this id is recorded as complete. A run that threw, was aborted
   * or lost the lock is not recorded. A crash between the work and its record runs the job again.
   * Where `runId` could be the name of an event, such as `failed`, pass `options`, if only `{}`.
   */
  override once<T>(
    runId: string,
    fn: (hold: Hold<Name>) => T,
    options?: OnceOptions,
  ): Promise<OnceResult<Awaited<T>>>;
  override once(id: string, fn: (argument: never) => unknown, options?: OnceOptions): unknown {
    if (options === undefined && isEventName(id)) return super.once(id, fn as never);
    const job = { runId: id, fn: fn as (hold: LockHold) => unknown, options: options ?? {} };
    return runOnce(this.#terms.core.records, job, (work, wait) => this.#withLock(work, wait));
  }

  /** Waits its turn. The caller must release the hold. */
  async acquire(options: AcquireOptions = {}): Promise<Hold<Name>> {
    checkWaitOptions('acquire', options, ACQUIRE_OPTIONS);
    return await acquire(this.#terms, claimFor(options), options);
  }

  /** Resolves to null where the lock is taken. */
  async tryAcquire(options: ModeOptions = {}): Promise<Hold<Name> | null> {
    checkOptions('tryAcquire', options, ['mode']);
    return await tryAcquire(this.#terms, claimFor(options));
  }

  /** @internal */
  [inspect.custom](): string {
    return logTerms('Lock', this.#terms);
  }

  async #withLock<T>(
    fn: (hold: LockHold<Name>) => T,
    options: AcquireOptions,
  ): Promise<Awaited<T>> {
    checkType('The callback of withLock', fn, 'function');
    checkWaitOptions('withLock', options, ACQUIRE_OPTIONS);
    const claim = claimFor(options);
    if (this.#reentrant) return await runReentrant(this.#terms, claim, options, fn);
    return await runUnder(this.#terms, await acquire(this.#terms, claim, options), fn);
  }
}

/** A class cannot widen what it infers, and `Lock<'a'>` would accept no lock of another name. */
interface LockConstructor {
  /** Does no I/O. With several names, the lock takes all of them or none. */
  new <Name extends LockName = string>(
    client: LockClient,
    name: Name,
    options?: LockOptions,
  ): Lock<Name extends string ? string : readonly string[]>;
  readonly prototype: Lock<LockName>;
}

/**
 * Describes a lock. Any number of callers may use one at once, and they exclude each other just as
 * other processes do.
 */
const PublicLock = Lock as LockConstructor;
type PublicLock<Name extends LockName = string> = Lock<Name>;
export { PublicLock as Lock };
