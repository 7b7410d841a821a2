import { onAbort } from '../../abort';
import { WriteUnknownError } from '../../errors';

/** How long a write that has been ended may take to tell its outcome. */
export const GRACE_MS = 2000;

/**
 * Awaits the reply to a write that has been sent. An abort cannot call the write back, so it only
 * bounds the wait: the caller learns the true outcome, or that it is unknown.
 */
export function awaitReply<T>(reply: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    let timer: NodeJS.Timeout | undefined;
    const giveUp = () =>
      reject(new WriteUnknownError('the store did not answer it', { cause: signal.reason }));
    const stop = onAbort(signal, () => (timer = setTimeout(giveUp, GRACE_MS)));
    void reply.then(resolve, reject).then(() => {
      stop();
      clearTimeout(timer);
    });
  });
}
