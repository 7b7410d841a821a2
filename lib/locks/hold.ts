import type { LockName } from '../errors';

/** One grant of a lock. Once lost or released, it is never held again. */
export interface Hold<Name extends LockName = string> extends AsyncDisposable {
  /** The lock's name, as given. */
  readonly name: Name;
  /** The fencing token. Each exclusive grant of a name has a higher one than the last. */
  readonly token: number;
  /** Only an exclusive hold can fence writes. */
  readonly mode: 'exclusive' | 'shared' | 'semaphore';
  /** Aborts with a `LockLostError` on a loss, or with the reason of the caller's own signal. */
  readonly signal: AbortSignal;
  /** Read from the monotonic clock when asked, so it is right straight after a pause. */
  readonly held: boolean;
  /** How long the hold is good for if it is never renewed again. Zero once it has ended. */
  readonly remainingMs: number;
  /**
   * Says that the work has advanced, which keeps the lock even where the event loop never turns. It
   * waits for nothing, never throws, and can be passed as a callback.
   */
  readonly progress: () => void;
  /** Throws `LockLostError` unless the lock is `held`. */
  throwIfLost(): void;
  /**
   * Awaits one step that cannot report progress, allowing it `timeoutMs` in place of the stall
   * timeout. Rejects as soon as the hold is lost.
   */
  waitFor<T>(step: PromiseLike<T>, options: { timeoutMs: number }): Promise<T>;
  /**
   * Runs one synchronous step that cannot report progress, allowing it `timeoutMs` in place of the
   * stall timeout. Throws `LockLostError` where the hold is lost before the step or during it.
   */
  blockFor<T>(step: () => T, options: { timeoutMs: number }): T;
  /** Gives up the lock. Harmless twice or after a loss, bounded in time, and never rejects. */
  release(): Promise<void>;
  /** What another process needs to open a `FencedWriter`. A hold that cannot fence gives token 0. */
  toJSON(): { name: Name; token: number };
}
