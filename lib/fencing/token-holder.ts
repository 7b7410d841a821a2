import { onAbort } from '../abort';
import { checkNames, checkToken } from '../arguments';
import type { LockName } from '../errors';
import { holdControlOf, type HoldControl } from '../locks/hold-control';
import { isFenced } from './errors';
import { abortWhenStalled, type Limits } from './limits';
import type { Call, Fence } from './target';

/** A hold, or the `{ name, token }` that `JSON.stringify` makes of one. */
export interface NamedToken {
  readonly name: LockName;
  readonly token: number;
}

/**
 * The control of `hold`, unless it is a plain name and token. Refuses a shared or semaphore hold,
 * whether it comes as itself, as a copy or as JSON.
 * @internal
 */
export function exclusiveControlOf(hold: unknown): HoldControl | undefined {
  const control = holdControlOf(hold);
  const { mode = 'exclusive', token } = (hold ?? {}) as { mode?: unknown; token?: unknown };
  if (control?.exclusive === false || mode !== 'exclusive' || token === 0) {
    throw new TypeError(
      'A shared or semaphore hold cannot fence writes, because others hold the lock with it. ' +
        'Take an exclusive lock.',
    );
  }
  return control;
}

/**
 * The token that a writer presents, and the hold that it came from, if that is in this process.
 * It passes the hold's loss on to the target, and the target's progress and refusal on to the hold.
 * @internal
 */
export class TokenHolder {
  readonly fence: Fence;
  readonly #hold: HoldControl | undefined;

  constructor(hold: NamedToken | null | undefined) {
    if (typeof hold !== 'object' || hold === null || !('token' in (hold as object))) {
      throw new TypeError(
        'hold must be a Hold or { name, token }. Did you acquire the lock, and await that?',
      );
    }
    const control = exclusiveControlOf(hold);
    this.fence = { names: checkNames(hold.name), token: checkToken(hold.token) };
    // `{ ...hold, token }` with another token or name no longer stands for that hold.
    const { names, token } = this.fence;
    const same = control?.token === token && names.every((name) => control.names.includes(name));
    this.#hold = same ? control : undefined;
  }

  /** Keeps the hold from stalling for at least `ms`, and returns how to end that. */
  allow(ms: number): (() => void) | undefined {
    const endStep = this.#hold?.beginStep(ms);
    // A step replaces the stall timeout even where it is shorter. This starts that timeout again.
    this.#hold?.progress();
    return endStep;
  }

  /**
   * Makes one call to the target. A loss or a limit aborts the call's signal, but only the target
   * can tell whether it has committed, so the outcome is the target's.
   */
  async call<T>(request: (call: Call) => Promise<T>, limits?: Limits): Promise<T> {
    const hold = this.#hold;
    const limit = limits?.signal;
    hold?.throwIfLost();
    limit?.throwIfAborted();

    const stop = new AbortController();
    // Not hold.signal: after the caller's own abort the lock is still held, for a last checkpoint.
    const stopListening = [
      hold?.onLoss((loss) => stop.abort(loss)),
      limit && onAbort(limit, () => stop.abort(limit.reason)),
    ];
    // A leader does not stall, since it may be idle. Its call to a silent store still has to end.
    const stallMs = limits?.timeoutMs === undefined ? hold?.callStallMs : undefined;
    const stall = stallMs === undefined ? undefined : abortWhenStalled(stop, stallMs);
    const progress = () => {
      stall?.restart();
      try {
        hold?.throwIfLost();
        hold?.progress();
      } catch (ended) {
        stop.abort(ended);
      }
    };
    const confirmHeld = hold?.confirm.bind(hold, stop.signal);
    try {
      const result = await request({
        signal: stop.signal,
        progress,
        confirmHeld,
        timeoutMs: limits?.timeoutMs,
      });
      hold?.progress();
      return result;
    } catch (error) {
      // A callback can also pass on the refusal of some other writer's token.
      if (isFenced(error) && error.token === this.fence.token) hold?.lose('fenced', error);
      throw error;
    } finally {
      stall?.cancel();
      for (const each of stopListening) each?.();
    }
  }
}
