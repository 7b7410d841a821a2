import type { KeyValue, KeyRange } from '../../store/store';

/** A string that sorts as the key's UTF-8 does. UTF-16 would put emoji before U+E000. */
function rank(key: string): string {
  return /[^\0-\x7f]/.test(key) ? Buffer.from(key).toString('latin1') : key;
}

export function contains({ key, end }: KeyRange, candidate: string): boolean {
  if (end === undefined) return candidate === key;
  return rank(candidate) >= rank(key) && rank(candidate) < rank(end);
}

/** Rows, by key and in etcd's order of keys. */
export class Table {
  readonly #kvs: KeyValue[] = [];
  readonly #ranks: string[] = [];

  get(key: string): KeyValue | undefined {
    const row = this.#kvs[this.#indexOf(key)];
    return row?.key === key ? row : undefined;
  }

  within({ key, end }: KeyRange): KeyValue[] {
    if (end !== undefined) return this.#kvs.slice(this.#indexOf(key), this.#indexOf(end));
    const row = this.get(key);
    return row ? [row] : [];
  }

  set(row: KeyValue): void {
    const index = this.#indexOf(row.key);
    const replaced = this.#kvs[index]?.key === row.key ? 1 : 0;
    this.#kvs.splice(index, replaced, row);
    this.#ranks.splice(index, replaced, rank(row.key));
  }

  /** The row must be in the table. */
  delete(row: KeyValue): void {
    const index = this.#indexOf(row.key);
    this.#kvs.splice(index, 1);
    this.#ranks.splice(index, 1);
  }

  /** Where the key is, or would go. */
  #indexOf(key: string): number {
    const sought = rank(key);
    let low = 0;
    for (let high = this.#ranks.length; low < high;) {
      const middle = (low + high) >>> 1;
      if ((this.#ranks[middle] ?? sought) < sought) low = middle + 1;
      else high = middle;
    }
    return low;
  }
}
