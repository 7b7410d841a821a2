import { quote } from '../errors';
import type { Requester } from '../requests/requester';
import type { KeyRange, KeyValue } from '../store/store';

/** etcd walks all the keys that are left for each page, whatever its limit, so pages are large. */
const PAGE_KEYS = 10_000;

/** The keys of a range in etcd. Each page is read later than the one before, and may repeat its end. */
export async function* pagesOf(
  requester: Pick<Requester, 'read'>,
  { key, end }: KeyRange,
  signal: AbortSignal,
  limit = PAGE_KEYS,
): AsyncGenerator<readonly KeyValue[]> {
  for (let from = key; ;) {
    const [page = []] = await requester.read([{ op: 'read', key: from, end, limit }], signal);
    yield page;
    if (page.length < limit) return;
    // A key that is not UTF-8 has lost bytes in decoding, and so does not say where the page ends.
    const last = page.findLast((row) => !row.key.includes('\ufffd'));
    if (!last) {
      throw new RangeError(
        `etcd has ${limit} keys in a row that are not UTF-8, after ${quote(from)}. Give ` +
          'pruneFences the prefixes to read.',
      );
    }
    from = `${last.key}\0`;
  }
}
