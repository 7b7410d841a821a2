import { inspect, types } from 'node:util';
import { checkNumber, checkOptions } from '../arguments';
import type { LockName } from '../errors';
import type { Hold } from './hold';
import { HOLD_CONTROL, type HoldControl } from './hold-control';
import { logForm } from './log-form';
import { blockFor, type Blockable } from './steps';

/** What stands behind a facade. */
export interface HoldBackend<Name extends LockName> extends Blockable {
  readonly name: Name;
  readonly mode: Hold['mode'];
  readonly signal: AbortSignal;
  checkHeld(): boolean;
  remainingMs(): number;
  waitFor<T>(step: Promise<T>, timeoutMs: number): Promise<T>;
  release(): Promise<void>;
}

/** A hold as users get it: the members of {@link Hold}, and no other. */
export class HoldFacade<Name extends LockName> implements Hold<Name> {
  readonly name: Name;
  readonly token: number;
  readonly mode: Hold['mode'];
  readonly [HOLD_CONTROL]: HoldControl;
  readonly #hold: HoldBackend<Name>;
  #progress: (() => void) | undefined;

  constructor(hold: HoldBackend<Name>) {
    this.name = hold.name;
    this.token = hold.token;
    this.mode = hold.mode;
    this[HOLD_CONTROL] = this.#hold = hold;
  }

  get signal(): AbortSignal {
    return this.#hold.signal;
  }

  get held(): boolean {
    return this.#hold.checkHeld();
  }

  get remainingMs(): number {
    return this.#hold.remainingMs();
  }

  get progress(): () => void {
    return (this.#progress ??= () => this.#hold.progress());
  }

  throwIfLost(): void {
    this.#hold.throwIfLost();
  }

  async waitFor<T>(step: PromiseLike<T>, options: { timeoutMs: number }): Promise<T> {
    if (typeof step === 'function') {
      throw new TypeError('waitFor takes a promise, not a function. Call the function first.');
    }
    const outcome = Promise.resolve(step);
    outcome.catch(() => undefined); // Where the options are refused, no one else would handle it.
    checkOptions('waitFor', options, ['timeoutMs']);
    return await this.#hold.waitFor(
      outcome,
      checkNumber('timeoutMs', options.timeoutMs, { min: 1 }),
    );
  }

  blockFor<T>(step: () => T, options: { timeoutMs: number }): T {
    if (typeof step !== 'function' || types.isAsyncFunction(step)) {
      throw new TypeError('blockFor takes a synchronous function. For a promise, use waitFor.');
    }
    checkOptions('blockFor', options, ['timeoutMs']);
    return blockFor(this.#hold, step, checkNumber('timeoutMs', options.timeoutMs, { min: 1 }));
  }

  release(): Promise<void> {
    return this.#hold.release();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }

  /** No release of this package accepts token 0, however the fields are passed on. */
  toJSON(): { name: Name; token: number; mode?: Hold['mode'] } {
    const { name, token, mode } = this;
    return mode === 'exclusive' ? { name, token } : { name, token: 0, mode };
  }

  [inspect.custom](): string {
    return logForm('Hold', { name: this.name, token: this.token, held: this.held });
  }
}
