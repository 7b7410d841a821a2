import { untilAborted } from '../abort';
import { checkNumber } from '../arguments';
import { contextOf, type LockClient } from '../locks/client';
import { withinLimits, type CallOptions } from './limits';
import { pagesOf } from './pages';
import type { Target } from './target';

/** What {@link pruneFences} did. */
export interface PruneResult {
  /** The token below which fences were removed: that of the oldest entry, where there is one. */
  readonly floor: number;
  /** How many fences it removed. */
  readonly removed: number;
}

const PRUNE = {
  method: 'pruneFences',
  advice: 'The fences that it has removed stay removed. Call it again to go on.',
};

/** The lowest token that a holder or a waiter under the client's prefix has, or can ever get. */
async function lowestToken(client: LockClient, signal: AbortSignal): Promise<number> {
  const { keys, requester } = contextOf(client);
  // First the revision: an entry that the pages below miss has ended, or was made after it.
  const { revision } = await requester.call(
    (store, failoverMs) =>
      store.txn({ when: [], success: [{ op: 'read', key: keys.prefix }], failure: [] }, failoverMs),
    signal,
  );
  let lowest = revision + 1;
  for (const range of keys.queues()) {
    for await (const page of pagesOf(requester, range, signal)) {
      for (const { lease, createRevision } of page) {
        // Every entry has a lease. The records of a client with a longer prefix lie here too.
        if (lease !== '0') lowest = Math.min(lowest, createRevision);
      }
    }
  }
  return lowest;
}

/**
 * Removes the fences that no holder or waiter can need, from a target that keeps one for each lock
 * name. The target keeps a single floor in their place, and goes on refusing their tokens.
 *
 * @param client - Where the holders that write to the target use several prefixes, a client for each.
 */
export async function pruneFences(
  client: LockClient | readonly LockClient[],
  target: Pick<Target<never, unknown>, 'prune'>,
  options: CallOptions = {},
): Promise<PruneResult> {
  const clients = [client].flat();
  checkNumber('The number of clients', clients.length, { min: 1 });
  const prune = (target as typeof target | undefined)?.prune?.bind(target);
  if (!prune) {
    throw new TypeError(
      'pruneFences takes a target that keeps a fence for each lock name, such as ' +
        'postgresTarget(pool). A file or an object has only one fence, which needs no pruning.',
    );
  }
  return withinLimits(PRUNE, options, async ({ signal }) => {
    const floor = Math.min(
      ...(await Promise.all(clients.map((each) => lowestToken(each, signal)))),
    );
    const removed = await untilAborted(prune(floor, { signal, progress: () => undefined }), signal);
    return { floor, removed };
  });
}
