import { LockDeniedError } from '../errors';
import type { ClientContext } from '../locks/client-context';
import { Keys, under } from '../queue/keys';
import type { KeyRange, KeyValue } from '../store/store';
import { pagesOf } from './pages';

type Context = Pick<ClientContext, 'keys' | 'requester'>;

/** How the key of an entry ends under any prefix: in a lease's id and a slot. */
const ENTRY_END = /\/[0-9a-f]+-\d+$/;
/** Other programs' values may be large. */
const FOREIGN_PAGE_KEYS = 1000;

/** The lowest create revision among the entries in a range, all of which have a lease. */
async function oldestIn(
  pages: AsyncIterable<readonly KeyValue[]>,
  isEntry: (key: string) => boolean = () => true,
): Promise<number> {
  let oldest = Infinity;
  for await (const page of pages) {
    for (const { key, lease, createRevision } of page) {
      if (lease !== '0' && isEntry(key)) oldest = Math.min(oldest, createRevision);
    }
  }
  return oldest;
}

/** The oldest token under any prefix but the client's. */
async function oldestElsewhere({ keys, requester }: Context, signal: AbortSignal): Promise<number> {
  const own = under(keys.prefix);
  const search = (range: KeyRange) =>
    oldestIn(pagesOf(requester, range, signal, FOREIGN_PAGE_KEYS), (key) => ENTRY_END.test(key));
  try {
    const before = await search({ key: '\0', end: own.key });
    return Math.min(before, await search({ key: own.end, end: '\u{10ffff}' }));
  } catch (cause) {
    if (!(cause instanceof LockDeniedError)) throw cause;
    throw new LockDeniedError(
      'pruneFences reads every key, to find the holders under other prefixes. To read less, name ' +
        `the prefixes whose holders write to the target: { prefixes: ${JSON.stringify([keys.prefix])} }`,
      { cause },
    );
  }
}

/**
 * The lowest token that a holder or a waiter has, or can ever get, under the client's prefix and
 * `prefixes`. Without those it is the lowest in the whole cluster, since fences record no prefix.
 */
export async function lowestToken(
  context: Context,
  prefixes: readonly string[] | undefined,
  signal: AbortSignal,
): Promise<number> {
  const { keys, requester } = context;
  // First the revision: an entry that the pages below miss has ended, or was made after it.
  const { revision } = await requester.call(
    (store, failoverMs) =>
      store.txn({ when: [], success: [{ op: 'read', key: keys.prefix }], failure: [] }, failoverMs),
    signal,
  );
  let lowest = Math.min(revision + 1, prefixes ? Infinity : await oldestElsewhere(context, signal));
  for (const prefix of new Set([keys.prefix, ...(prefixes ?? [])])) {
    for (const range of new Keys(prefix).queues()) {
      lowest = Math.min(lowest, await oldestIn(pagesOf(requester, range, signal)));
    }
  }
  return lowest;
}
