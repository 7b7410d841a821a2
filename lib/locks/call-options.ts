import { checkNumber, checkOptions, checkSignal } from '../arguments';
import type { RequestOptions } from '../requests/deadline';

/** How long to wait for a lock. */
export interface WaitOptions {
  /**
   * Bounds the whole acquisition, a silent etcd included. Zero tries once. Without it, the caller
   * waits for as long as the lock is held.
   */
  timeoutMs?: number | undefined;
  /** Ends the wait with the signal's reason. After the grant it aborts `hold.signal` instead. */
  signal?: AbortSignal | undefined;
}

/** @internal */
export const WAIT_OPTIONS = ['timeoutMs', 'signal'];

/** @internal */
export function checkWaitOptions(what: string, options: WaitOptions, known = WAIT_OPTIONS): void {
  checkOptions(what, options, known);
  checkSignal(options.signal);
  if (options.timeoutMs !== undefined) checkNumber('timeoutMs', options.timeoutMs, { min: 0 });
}

/** @internal For a call that waits for no lock, and so has no use for a timeout of zero. */
export function checkRequestOptions(what: string, options: RequestOptions): RequestOptions {
  checkWaitOptions(what, options);
  if (options.timeoutMs !== undefined) checkNumber('timeoutMs', options.timeoutMs, { min: 1 });
  return options;
}
