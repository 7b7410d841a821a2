import { untilAborted } from '../abort';
import { Alarm } from '../clock';
import type { ClientContext } from '../locks/client-context';
import type { QueueView } from '../queue/reads';
import { READ_AGAIN_MS } from '../queue/watches';
import type { Read } from '../store/store';

export interface FollowOptions {
  /** Ends the iteration, which then throws the signal's reason. */
  readonly signal: AbortSignal;
  /** How long to go without a read where no change is heard of, since a watch can lose an event. */
  readonly readAgainMs?: () => number;
}

/**
 * Yields what `reads` find, each of which spans one queue: at once, and again whenever one of those
 * queues may have changed. It lasts through outages of etcd.
 */
export async function* followQueues(
  { requester, queues }: ClientContext,
  reads: readonly Read[],
  { signal, readAgainMs = () => READ_AGAIN_MS }: FollowOptions,
): AsyncGenerator<QueueView, never, undefined> {
  const listener = { readRevision: 0, wake: (): void => undefined };
  const alarm = new Alarm(requester.clock, () => listener.wake());
  const read = () => queues.batcher.query(reads, { signal });
  for (const { key } of reads) queues.queueWatches.add(key, listener);
  try {
    for (;;) {
      const changed = new Promise<void>((resolve) => (listener.wake = resolve));
      const { revision, found } = await requester.retryThroughOutages(read);
      signal.throwIfAborted();
      listener.readRevision = revision;
      alarm.cancel();
      yield found;
      alarm.ringBy(requester.clock.now() + readAgainMs());
      await untilAborted(changed, signal);
    }
  } finally {
    alarm.cancel();
    for (const { key } of reads) queues.queueWatches.remove(key, listener);
  }
}
