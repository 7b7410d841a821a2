import { Alarm } from '../clock';
import { entryValueOf } from '../queue/entry-value';
import { readFront } from '../queue/reads';
import { READ_AGAIN_MS } from '../queue/watches';
import type { RequestOptions } from '../requests/deadline';
import type { KeyValue } from '../store/store';
import type { ClientContext } from './client-context';

/** The candidate at the front of an election's queue. */
export interface Leader {
  /** Its client's `holder` option. */
  readonly holder: string;
  /** The fencing token of its term. */
  readonly token: number;
  /** What it passed to `run`. */
  readonly value: string | undefined;
}

/** Observers read at multiples of this, so that their reads share transactions. */
const READ_ALIGNMENT_MS = 250;

/** @internal */
export function leaderOf(front: KeyValue | undefined): Leader | null {
  if (!front) return null;
  const { holder, value } = entryValueOf(front);
  return { holder, token: front.createRevision, value };
}

/** @internal */
export async function frontOf(
  { queues, keys }: ClientContext,
  name: string,
  options: RequestOptions,
): Promise<KeyValue | undefined> {
  const { found } = await queues.batcher.query([readFront(keys.queue(name))], options);
  return found[0]?.[0];
}

/**
 * @internal Yields the leader, and then each other that a read finds, until the signal aborts or
 * the client closes. The watch only says when to read, so nothing depends on etcd's history.
 */
export async function* observeLeader(
  context: ClientContext,
  name: string,
  { timeoutMs, signal: callerSignal }: RequestOptions,
): AsyncGenerator<Leader | null, void, undefined> {
  const { requester, queues, keys } = context;
  const { signal, end } = context.untilClosing(callerSignal);
  if (signal.aborted) return end();
  /** Unset during a read, when a change to any key could be news. */
  let front: KeyValue | undefined;
  let readAgain: () => void = () => undefined;
  const alarm = new Alarm(requester.clock, () => readAgain());
  const listener = {
    readRevision: 0,
    wake: (key?: string) => (!front || key === undefined || key === front.key) && readAgain(),
  };
  queues.queueWatches.add(keys.queue(name).key, listener);
  // Not left to `finally`, which does not run until the consumer asks for more.
  signal.addEventListener('abort', () => {
    queues.queueWatches.remove(keys.queue(name).key, listener);
    alarm.cancel();
    readAgain();
  });
  const read = () => frontOf(context, name, { timeoutMs, signal });
  try {
    for (let last: number | undefined; ;) {
      const changed = new Promise<void>((resolve) => (readAgain = resolve));
      front = undefined;
      front = await (timeoutMs === undefined ? requester.retryThroughOutages(read) : read());
      signal.throwIfAborted();
      const readAt = requester.clock.now() + READ_AGAIN_MS;
      alarm.ringBy(readAt - (readAt % READ_ALIGNMENT_MS));
      const token = front?.createRevision ?? 0;
      if (token !== last) yield leaderOf(front);
      last = token;
      await changed;
    }
  } catch (error) {
    if (!(signal.aborted as boolean)) throw error;
  } finally {
    end();
  }
}
