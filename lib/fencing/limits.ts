import { onAbort } from '../abort';
import { checkNumber, checkOptions, checkSignal } from '../arguments';
import { Alarm, systemClock } from '../clock';
import { TargetTimeoutError } from './errors';

/** What bounds one call to a target. */
export interface CallOptions {
  /** Ends the call with a `TimeoutError` after this long. No limit unless given. */
  timeoutMs?: number | undefined;
  /** Ends the call with the signal's reason once it aborts. */
  signal?: AbortSignal | undefined;
}

/**
 * Runs `work` with a signal that aborts when the caller's does, or once `timeoutMs` has passed.
 *
 * @param method - Names the public method in messages.
 * @param advice - What to do about a timeout.
 */
export async function withinLimits<T>(
  { method, advice }: { method: string; advice: string },
  options: CallOptions,
  work: (limit: AbortSignal) => Promise<T>,
): Promise<T> {
  checkOptions(method, options, ['timeoutMs', 'signal']);
  const { timeoutMs = Infinity, signal } = options;
  checkNumber('timeoutMs', timeoutMs, { min: 1 });
  checkSignal(signal);
  signal?.throwIfAborted();

  const limit = new AbortController();
  const alarm = new Alarm(systemClock, () => {
    limit.abort(new TargetTimeoutError(`${method} did not end within ${timeoutMs} ms. ${advice}`));
  });
  alarm.ringBy(systemClock.now() + timeoutMs);
  const stopListening = signal && onAbort(signal, () => limit.abort(signal.reason));
  try {
    return await work(limit.signal);
  } finally {
    alarm.cancel();
    stopListening?.();
  }
}
