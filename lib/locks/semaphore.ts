import { inspect } from 'node:util';
import { checkNumber, checkOptions, checkText, checkType } from '../arguments';
import type { Mode } from '../queue/mode';
import { acquireForCaller, acquireHold, tryAcquireForCaller } from './acquire-hold';
import { checkWaitOptions, type WaitOptions } from './call-options';
import { contextOf, type LockClient } from './client';
import { configOf, LEASE_OPTIONS, logConfig, type LeaseOptions, type LockConfig } from './config';
import { LockEmitter } from './events';
import type { Hold } from './hold';
import { runUnderHold } from './run-under-hold';

/** As for a lock, with the number of permits. */
export interface SemaphoreOptions extends LeaseOptions {
  /** How many may hold it at once, from 1 to 1,024. Where callers differ, the smallest number rules. */
  permits: number;
}

/** A waiter reads and watches as many entries as there are permits. */
const MAX_PERMITS = 1024;

/**
 * Lets in a limited number of callers at once, first come first served. Its tokens do not exclude
 * each other, so its holds cannot open a `FencedWriter`.
 */
export class Semaphore extends LockEmitter {
  readonly #config: LockConfig<string>;
  readonly #mode: Mode;

  /** Does no I/O. */
  constructor(client: LockClient, name: string, options: SemaphoreOptions) {
    super();
    checkOptions('Semaphore', options, ['permits', ...LEASE_OPTIONS]);
    const { permits } = options;
    checkNumber('permits', permits, { min: 1, max: MAX_PERMITS, integer: true });
    this.#config = configOf(this, contextOf(client), checkText('name', name), options);
    this.#mode = { is: 'semaphore', permits };
  }

  get name(): string {
    return this.#config.name;
  }

  /** As `Lock.withLock`, under one permit. */
  async withPermit<T>(fn: (hold: Hold) => T, options: WaitOptions = {}): Promise<Awaited<T>> {
    checkType('The callback of withPermit', fn, 'function');
    checkWaitOptions('withPermit', options);
    const hold = await acquireHold(this.#config, this.#mode, options);
    return await runUnderHold(this.#config, hold, () => fn(hold.facade));
  }

  /** Waits for a permit. The caller must release the hold. */
  async acquire(options: WaitOptions = {}): Promise<Hold> {
    checkWaitOptions('acquire', options);
    return await acquireForCaller(this.#config, this.#mode, options);
  }

  /** Resolves to null where every permit is taken. `timeoutMs` bounds only the wait for etcd's answer. */
  async tryAcquire(options: WaitOptions = {}): Promise<Hold | null> {
    checkWaitOptions('tryAcquire', options);
    return await tryAcquireForCaller(this.#config, this.#mode, options);
  }

  /** @internal */
  [inspect.custom](): string {
    return logConfig('Semaphore', this.#config);
  }
}
