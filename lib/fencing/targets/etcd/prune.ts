import type { Requester } from '../../../requests/requester';
import type { KeyRange, KeyValue, Op, Txn } from '../../../store/store';
import { pagesOf } from '../../pages';
import type { Call } from '../../target';
import { parseStored, putOf, unchanged, type StoredFence } from './stored';

/** Within etcd's default limit of 128 operations, which counts nested ones too. */
const DELETES_PER_TXN = 100;
/** Few enough that the locks' own transactions do not queue behind them for long. */
const TXNS_AT_ONCE = 4;

/** A fence that cannot be read is left as it is, since its token is not known. */
function fencesIn(page: readonly KeyValue[]): StoredFence[] {
  return page.flatMap((row) => {
    try {
      return parseStored(row.key, row);
    } catch {
      return [];
    }
  });
}

/** Spares a fence that has been raised or written under since it was read. */
function deletionOf(fence: StoredFence): Op {
  const success = [{ op: 'delete', key: fence.key } as const];
  return { op: 'txn', when: [unchanged(fence)], success, failure: [] };
}

/** Raises the floor, and then deletes the fences below it. Resolves to how many it deleted. */
export async function pruneEtcd(
  requester: Pick<Requester, 'call' | 'read'>,
  keys: { fences: KeyRange; floor: string },
  floor: number,
  { signal, progress }: Call,
): Promise<number> {
  const send = (txn: Txn) => requester.call((store, ms) => store.txn(txn, ms), signal);

  const key = keys.floor;
  for (let stored = parseStored(key, undefined); stored.token < floor;) {
    const { succeeded, results } = await send({
      when: [unchanged(stored)],
      success: [putOf({ key, token: floor, changes: [] })],
      failure: [{ op: 'read', key }],
    });
    if (succeeded) break;
    stored = parseStored(key, results[0]?.kvs[0]);
  }

  let removed = 0;
  for await (const page of pagesOf(requester, keys.fences, signal)) {
    const stale = fencesIn(page).filter(({ token }) => token < floor);
    const deleteRest = async () => {
      while (stale.length > 0) {
        const success = stale.splice(-DELETES_PER_TXN).map(deletionOf);
        const { results } = await send({ when: [], success, failure: [] });
        removed += results.filter(({ succeeded }) => succeeded).length;
        progress();
      }
    };
    await Promise.all(Array.from({ length: TXNS_AT_ONCE }, deleteRest));
  }
  return removed;
}
