import { entryValueOf } from '../queue/entry-value';
import { readFront, type QueueView } from '../queue/reads';
import type { RequestOptions } from '../requests/deadline';
import type { KeyValue } from '../store/store';
import type { ClientContext } from './client-context';
import { followQueues } from './follow-queues';

/** The candidate at the front of an election's queue. */
export interface Leader {
  /** Its client's `holder` option. */
  readonly holder: string;
  /** The fencing token of its term. */
  readonly token: number;
  /** What it passed to `run`. */
  readonly value: string | undefined;
}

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
 * the client closes.
 */
export async function* observeLeader(
  context: ClientContext,
  name: string,
  { timeoutMs, signal: callerSignal }: RequestOptions,
): AsyncGenerator<Leader | null, void, undefined> {
  const { signal, end } = context.untilClosing(callerSignal);
  const reads = [readFront(context.keys.queue(name))];
  const affects = (key: string, view: QueueView) => view.flat().every((front) => front.key === key);
  let last: number | undefined;
  try {
    for await (const [[front] = []] of followQueues(context, reads, {
      signal,
      timeoutMs,
      affects,
    })) {
      const token = front?.createRevision ?? 0;
      if (token !== last) yield leaderOf(front);
      last = token;
    }
  } catch (error) {
    if (!signal.aborted) throw error;
  } finally {
    end();
  }
}
