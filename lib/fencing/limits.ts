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

/** The caller's options, once they have been checked. */
export interface Limits {
  /** Aborts with the caller's signal, or once `timeoutMs` has passed. */
  readonly signal: AbortSignal;
  readonly timeoutMs: number | undefined;
}

/**
 * Runs `work` under the limits that `options` set.
 *
 * @param method - Names the public method in messages.
 * @param advice - What to do about a timeout.
 */
export async function withinLimits<T>(
  { method, advice }: { method: string; advice: string },
  options: CallOptions,
  work: (limits: Limits) => Promise<T>,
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
  alarm.scheduleAt(systemClock.now() + timeoutMs);
  const stopListening = signal && onAbort(signal, () => limit.abort(signal.reason));
  try {
    return await work({ signal: limit.signal, timeoutMs: options.timeoutMs });
  } finally {
    alarm.cancel();
    stopListening?.();
  }
}

/** Aborts `stop` once `ms` pass without a `restart`. */
export function abortWhenStalled(stop: AbortController, ms: number) {
  let dueAt = systemClock.now() + ms;
  const alarm = new Alarm(systemClock, () => {
    if (systemClock.now() < dueAt) return alarm.scheduleAt(dueAt);
    stop.abort(
      new TargetTimeoutError(
        `The target made no progress for ${ms} ms. It is out of reach, or one step takes longer ` +
          'than that: give such a call timeoutMs.',
      ),
    );
  });
  alarm.scheduleAt(dueAt);
  return { restart: () => void (dueAt = systemClock.now() + ms), cancel: () => alarm.cancel() };
}
