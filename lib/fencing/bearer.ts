import { checkNames, checkToken } from '../arguments';
import { FencedError, type LockName } from '../errors';
import { holdControlOf, type HoldControl } from '../locks/hold-control';
import type { Call, Fence } from './target';

/** A hold, or the `{ name, token }` that `JSON.stringify` makes of one. */
export interface NamedToken {
  readonly name: LockName;
  readonly token: number;
}

/**
 * The grant behind `hold`, unless it is a plain name and token. Refuses one that cannot fence.
 * @internal
 */
export function grantOf(hold: unknown): HoldControl | undefined {
  const control = holdControlOf(hold);
  if (control?.exclusive === false) {
    throw new TypeError(
      'A shared or semaphore hold cannot fence writes, because others hold the lock with it. ' +
        'Take an exclusive lock.',
    );
  }
  return control;
}

/** Presents a token to a target, and keeps the hold behind it, if any, and the target in step. */
export class Bearer {
  readonly fence: Fence;
  readonly #grant: HoldControl | undefined;

  constructor(hold: NamedToken | null | undefined) {
    if (typeof hold !== 'object' || hold === null || !('token' in (hold as object))) {
      throw new TypeError(
        'hold must be a Hold or { name, token }. Did you acquire the lock, and await that?',
      );
    }
    this.#grant = grantOf(hold);
    this.fence = {
      names: this.#grant?.names ?? checkNames(hold.name),
      token: checkToken(hold.token),
    };
  }

  /**
   * Makes one call to the target. A loss aborts the call's signal, but only the target can tell
   * whether it has committed, so the outcome is the target's.
   */
  async present<T>(request: (call: Call) => Promise<T>, stop = new AbortController()): Promise<T> {
    const grant = this.#grant;
    if (!grant) return request({ signal: stop.signal, progress: () => undefined });

    grant.throwIfLost();
    // Not hold.signal: after the caller's own abort the lock is still held, for a last checkpoint.
    const stopListening = grant.onLoss((loss) => stop.abort(loss));
    const progress = () => {
      try {
        grant.throwIfLost();
        grant.progress();
      } catch (ended) {
        stop.abort(ended);
      }
    };
    try {
      const result = await request({ signal: stop.signal, progress });
      grant.progress();
      return result;
    } catch (error) {
      // A callback can also pass on the refusal of some other writer's token.
      if (error instanceof FencedError && error.token === grant.token) grant.lose('fenced', error);
      throw error;
    } finally {
      stopListening();
    }
  }
}
