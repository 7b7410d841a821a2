import { inspect } from 'node:util';
import { checkOptions, checkType } from '../arguments';
import type { LockName } from '../errors';
import { EXCLUSIVE, SHARED, type Mode } from '../queue/mode';
import { acquireForCaller, acquireHold, tryAcquireForCaller } from './acquire-hold';
import { checkWaitOptions, WAIT_OPTIONS, type WaitOptions } from './call-options';
import { contextOf, type LockClient } from './client';
import { configOf, LEASE_OPTIONS, logConfig, type LeaseOptions, type LockConfig } from './config';
import { LockEmitter } from './events';
import type { Hold } from './hold';
import type { LockHold } from './lock-hold';
import { runReentrant } from './reentrancy';
import { runUnderHold } from './run-under-hold';
import { runOnce, type OnceOptions, type OnceResult } from './runs/run-once';

/** What every hold of a lock has in common. */
export interface LockOptions extends LeaseOptions {
  /**
   * Lets a `withLock` or `runOnce` that is nested in another's callback join its hold, where it would
   * otherwise wait for it. Both locks must be reentrant, and of one client.
   */
  reentrant?: boolean | undefined;
}

/** Whether a caller needs the lock to itself, as it does by default. */
export interface ModeOptions {
  /** Shared holds overlap each other, and wait only for exclusive ones that came earlier. */
  mode?: 'exclusive' | 'shared' | undefined;
}

/** The options of `withLock`, `acquire` and `tryAcquire`. */
export type AcquireOptions = WaitOptions & ModeOptions;

/**
 * Describes a lock. Any number of callers may use one at once, and they exclude each other just as
 * other processes do.
 */
export interface Lock<Name extends LockName = string> extends LockEmitter {
  /** As it was given. */
  readonly name: Name;
  /**
   * Waits its turn, runs `fn`, releases, and returns `fn`'s value. Rejects with `LockLostError`
   * where the hold was lost before `fn` ended.
   */
  withLock<T>(fn: (hold: Hold<Name>) => T, options?: AcquireOptions): Promise<Awaited<T>>;
  /**
   * As `withLock`, unless a run with this id has succeeded. A run that threw, was aborted or lost the
   * lock has not. A crash between the work and its record runs the job again.
   */
  runOnce<T>(
    runId: string,
    fn: (hold: Hold<Name>) => T,
    options?: OnceOptions,
  ): Promise<OnceResult<Awaited<T>>>;
  /** Waits its turn. The caller must release the hold. */
  acquire(options?: AcquireOptions): Promise<Hold<Name>>;
  /** Resolves to null where the lock is taken. `timeoutMs` bounds only the wait for etcd's answer. */
  tryAcquire(options?: AcquireOptions): Promise<Hold<Name> | null>;
}

const LOCK_OPTIONS = [...LEASE_OPTIONS, 'reentrant'];
const ACQUIRE_OPTIONS = [...WAIT_OPTIONS, 'mode'];

/** Checks the options of an acquisition, and returns the mode that they ask for. */
function checkAcquireOptions(what: string, options: AcquireOptions): Mode {
  checkWaitOptions(what, options, ACQUIRE_OPTIONS);
  const { mode = 'exclusive' }: { mode?: unknown } = options;
  if (mode === 'exclusive') return EXCLUSIVE;
  if (mode === 'shared') return SHARED;
  throw new RangeError("mode must be 'exclusive' or 'shared'.");
}

/** A class cannot widen what it infers, and `Lock<'a'>` would accept no lock of another name. */
export const Lock = class Lock<Name extends LockName> extends LockEmitter {
  readonly #config: LockConfig<Name>;
  readonly #reentrant: boolean;

  constructor(client: LockClient, name: Name, options: LockOptions = {}) {
    super();
    checkOptions('Lock', options, LOCK_OPTIONS);
    const { reentrant = false } = options;
    checkType('reentrant', reentrant, 'boolean');
    this.#reentrant = reentrant;
    this.#config = configOf(this, contextOf(client), name, options);
  }

  get name(): Name {
    return this.#config.name;
  }

  async withLock<T>(
    fn: (hold: Hold<LockName>) => T,
    options: AcquireOptions = {},
  ): Promise<Awaited<T>> {
    checkType('The callback of withLock', fn, 'function');
    const mode = checkAcquireOptions('withLock', options);
    return await this.#run((hold) => fn(hold.facade), mode, options);
  }

  async runOnce<T>(
    runId: string,
    fn: (hold: Hold<LockName>) => T,
    options: OnceOptions = {},
  ): Promise<OnceResult<Awaited<T>>> {
    checkType('The callback of runOnce', fn, 'function');
    const job = {
      runId,
      fn: (hold: LockHold) => fn(hold.facade),
      options,
      reentrant: this.#reentrant,
    };
    return await runOnce(this.#config, job, (work, wait) => this.#run(work, EXCLUSIVE, wait));
  }

  async acquire(options: AcquireOptions = {}): Promise<Hold<Name>> {
    return await acquireForCaller(this.#config, checkAcquireOptions('acquire', options), options);
  }

  async tryAcquire(options: AcquireOptions = {}): Promise<Hold<Name> | null> {
    const mode = checkAcquireOptions('tryAcquire', options);
    return await tryAcquireForCaller(this.#config, mode, options);
  }

  [inspect.custom](): string {
    return logConfig('Lock', this.#config);
  }

  async #run<T>(
    work: (hold: LockHold) => T,
    mode: Mode,
    options: WaitOptions,
  ): Promise<Awaited<T>> {
    if (this.#reentrant) return await runReentrant(this.#config, mode, options, work);
    const hold = await acquireHold(this.#config, mode, options);
    return await runUnderHold(this.#config, hold, () => work(hold));
  }
} as unknown as {
  /** Does no I/O. With several names, the lock takes all of them or none. */
  new <Name extends LockName = string>(
    client: LockClient,
    name: Name,
    options?: LockOptions,
  ): Lock<Name extends string ? string : readonly string[]>;
  readonly prototype: Lock<LockName>;
};
