import type { Requester } from '../requests/requester';
import type { KeyRange, KeyValue } from '../store/store';

/** etcd walks all the keys that are left for each page, whatever its limit, so pages are large. */
const PAGE_KEYS = 10_000;

/** The keys of a range in etcd. Each page is read later than the one before. */
export async function* pagesOf(
  requester: Pick<Requester, 'read'>,
  { key, end }: KeyRange,
  signal: AbortSignal,
): AsyncGenerator<readonly KeyValue[]> {
  for (let from = key; ;) {
    const [page = []] = await requester.read(
      [{ op: 'read', key: from, end, limit: PAGE_KEYS }],
      signal,
    );
    yield page;
    const last = page[PAGE_KEYS - 1];
    if (!last) return;
    from = `${last.key}\0`;
  }
}
