import { inspect } from 'node:util';
import { checkNumber, checkOptions, checkText, checkType } from '../arguments';
import type { Claim } from '../queue/claim';
import { acquire, checkWaitOptions, tryAcquire, type WaitOptions } from './acquire';
import { contextOf, type LockClient } from './client';
import { LockEmitter } from './events';
import type { Hold } from './hold';
import { runUnder } from './run';
import { LEASE_OPTIONS, logTerms, termsOf, type LeaseOptions, type LockConfig } from './config';

/** As for a lock, with the number of permits. */
export interface SemaphoreOptions extends LeaseOptions {
  /** How many may hold it at once, from 1 to 1,024. Every caller of a name must give the same. */
  permits: number;
}

/** A waiter reads and watches as many entries as there are permits. */
const MAX_PERMITS = 1024;

/**
 * Lets in a limited number of callers at once, first come first served. Its tokens do not exclude
 * each other, so its holds cannot open a `FencedWriter`.
 */
export class Semaphore extends LockEmitter {
  readonly #terms: LockConfig<string>;
  readonly #claim: Claim;

  /** Does no I/O. */
  constructor(client: LockClient, name: string, options: SemaphoreOptions) {
    super();
    checkOptions('Semaphore', options, ['permits', ...LEASE_OPTIONS]);
    const { permits } = options;
    checkNumber('permits', permits, { min: 1, max: MAX_PERMITS, integer: true });
    this.#terms = termsOf(this, contextOf(client), checkText('name', name), options);
    this.#claim = { mode: 'semaphore', permits };
  }

  /** As `Lock.withLock`, under one permit. */
  async withPermit<T>(fn: (hold: Hold) => T, options: WaitOptions = {}): Promise<Awaited<T>> {
    checkType('The callback of withPermit', fn, 'function');
    checkWaitOptions('withPermit', options);
    return await runUnder(this.#terms, await acquire(this.#terms, this.#claim, options), fn);
  }

  /** Waits for a permit. The caller must release the hold. */
  async acquire(options: WaitOptions = {}): Promise<Hold> {
    checkWaitOptions('acquire', options);
    return await acquire(this.#terms, this.#claim, options);
  }

  /** Resolves to null where every permit is taken. */
  tryAcquire(): Promise<Hold | null> {
    return tryAcquire(this.#terms, this.#claim);
  }

  /** @internal */
  [inspect.custom](): string {
    return logTerms('Semaphore', this.#terms);
  }
}
