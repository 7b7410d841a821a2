import { onAbort } from '../abort';
import { Alarm } from '../clock';
import type { QueueView } from '../queue/reads';
import { READ_AGAIN_MS } from '../queue/watches';
import type { Read } from '../store/store';
import type { ClientContext } from './client-context';

export interface FollowOptions {
  /** Ends the iteration, which then throws the signal's reason. */
  readonly signal: AbortSignal;
  /** Bounds each read. Without it, the iteration lasts through outages of etcd. */
  readonly timeoutMs?: number | undefined;
  /** How long to go without a read where no change is heard of, since a watch can lose an event. */
  readonly readAgainMs?: () => number;
  /** Whether a change to this key can change what was last read. Unless given, any can. */
  readonly affects?: (key: string, last: QueueView) => boolean;
}

/** The slow reads of all followers are made at multiples of this, so that they share transactions. */
const READ_ALIGNMENT_MS = 250;

/**
 * Yields what `reads` find, each of which spans one queue: at once, and again whenever one of those
 * queues may have changed. A watch only says when to read, so nothing depends on etcd's history.
 */
export async function* followQueues(
  { requester, queues }: ClientContext,
  reads: readonly Read[],
  { signal, timeoutMs, readAgainMs = () => READ_AGAIN_MS, affects }: FollowOptions,
): AsyncGenerator<QueueView, never, undefined> {
  signal.throwIfAborted();
  /** Unset during a read, when a change to any key could be news. */
  let last: QueueView | undefined;
  let readAgain: () => void = () => undefined;
  const alarm = new Alarm(requester.clock, () => readAgain());
  const listener = {
    readRevision: 0,
    wake(key?: string) {
      if (!last || key === undefined || (affects?.(key, last) ?? true)) readAgain();
    },
  };
  const stop = () => {
    for (const { key } of reads) queues.queueWatches.remove(key, listener);
    alarm.cancel();
    readAgain();
  };
  for (const { key } of reads) queues.queueWatches.add(key, listener);
  // Not left to `finally`, which does not run until the consumer asks for more.
  const stopListening = onAbort(signal, stop);
  const read = () => queues.batcher.query(reads, { signal, timeoutMs });
  try {
    for (;;) {
      const changed = new Promise<void>((resolve) => (readAgain = resolve));
      last = undefined;
      const snapshot = await (timeoutMs === undefined
        ? requester.retryThroughOutages(read)
        : read());
      signal.throwIfAborted();
      listener.readRevision = snapshot.revision;
      alarm.cancel();
      yield (last = snapshot.found);
      signal.throwIfAborted();
      const readAt = requester.clock.now() + readAgainMs();
      alarm.scheduleAt(Math.ceil(readAt / READ_ALIGNMENT_MS) * READ_ALIGNMENT_MS);
      await changed;
      signal.throwIfAborted();
    }
  } finally {
    stopListening();
    stop();
  }
}
