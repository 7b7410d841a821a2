import type { Timer } from '../clock';
import { LockLostError, type LockName } from '../errors';
import type { LockConfig } from './config';
import type { LockHold } from './lock-hold';
import { trace } from './tracing';

type Ending<T> =
  | { readonly is: 'returned'; readonly value: T }
  | { readonly is: 'threw'; readonly error: unknown }
  | { readonly is: 'abandoned' };

/** Waits for the work to end, but no longer than one TTL after the hold is lost. */
function supervise<T>(
  config: LockConfig,
  hold: LockHold,
  work: () => T,
): Promise<Ending<Awaited<T>>> {
  return new Promise((resolve) => {
    let timer: Timer | undefined;
    const stopListening = hold.onLoss(() => {
      timer = config.context.requester.clock.after(config.ttlMs, () =>
        resolve({ is: 'abandoned' }),
      );
    });
    const end = (ending: Ending<Awaited<T>>) => {
      stopListening();
      timer?.cancel();
      resolve(ending);
    };
    try {
      hold.throwIfLost();
      Promise.resolve(work()).then(
        (value) => end({ is: 'returned', value }),
        (error: unknown) => end({ is: 'threw', error }),
      );
    } catch (error) {
      end({ is: 'threw', error });
    }
  });
}

function lossOf(name: LockName, loss: LockLostError, ending: Ending<unknown>): LockLostError {
  if (ending.is === 'abandoned' || (ending.is === 'threw' && ending.error === loss)) return loss;
  const cause = ending.is === 'threw' ? ending.error : loss.cause;
  return new LockLostError(name, loss.reason, {
    ...(cause !== undefined && { cause }),
    ...(ending.is === 'returned' && { completed: true, value: ending.value }),
  });
}

/**
 * Runs `work` under the hold and releases it, or the caller's `share` in it. Never reports success for
 * work that ran without it.
 */
export function runUnderHold<T>(
  config: LockConfig,
  hold: LockHold,
  work: () => T,
  share: { release(): Promise<void> } = hold,
): Promise<Awaited<T>> {
  const { name, mode, token } = hold;
  return trace('hold', { name, mode, token }, async (): Promise<Awaited<T>> => {
    const ending = await supervise(config, hold, work);
    const released = share.release();
    if (!hold.loss) {
      await released;
      if (ending.is === 'threw') throw ending.error;
    }
    // The release may be what finds out that the entry was removed.
    if (ending.is === 'returned' && !hold.loss) return ending.value;
    throw lossOf(name, hold.loss ?? new LockLostError(name, 'released'), ending);
  });
}
