import { Alarm } from '../clock';
import { labelOf } from '../queue/claim';
import { readFront } from '../queue/parts';
import { LOOK_AGAIN_MS } from '../queue/waiter';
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

/** @internal */
export function leaderOf(front: KeyValue | undefined): Leader | null {
  if (!front) return null;
  const { holder, value } = labelOf(front);
  return { holder, token: front.createRevision, value };
}

/** @internal */
export async function frontOf(
  { requester: link, keys }: ClientContext,
  name: string,
  signal?: AbortSignal,
): Promise<KeyValue | undefined> {
  const [rows] = await link.read([readFront(keys.queue(name))], signal);
  return rows?.[0];
}

/**
 * @internal Yields the leader, and then each other that a read finds, until the signal aborts or
 * the client closes. The watch only says when to read, so nothing depends on etcd's history.
 */
export async function* observeLeader(
  core: ClientContext,
  name: string,
  signal: AbortSignal | undefined,
): AsyncGenerator<Leader | null, void, undefined> {
  const { requester: link } = core;
  /** Unset during a read, when a change to any key could be news. */
  let front: KeyValue | undefined;
  let lookAgain: () => void = () => undefined;
  const alarm = new Alarm(link.clock, () => lookAgain());
  const ending = core.untilClosing(signal);
  if (ending.signal.aborted) return ending.end();
  const stopWatching = link.store.watch({ ...core.keys.queue(name), puts: true }, (_, key) => {
    if (!front || key === undefined || key === front.key) lookAgain();
  });
  // Not left to `finally`, which does not run until the consumer asks for more.
  ending.signal.addEventListener('abort', () => {
    stopWatching();
    alarm.cancel();
    lookAgain();
  });
  try {
    for (let last: number | undefined; ;) {
      const changed = new Promise<void>((resolve) => (lookAgain = resolve));
      front = undefined;
      front = await link.retryThroughOutages(() => frontOf(core, name, ending.signal));
      ending.signal.throwIfAborted();
      alarm.ringBy(link.clock.now() + LOOK_AGAIN_MS);
      const token = front?.createRevision ?? 0;
      if (token !== last) yield leaderOf(front);
      last = token;
      await changed;
    }
  } catch (error) {
    if (!(ending.signal.aborted as boolean)) throw error;
  } finally {
    ending.end();
  }
}
