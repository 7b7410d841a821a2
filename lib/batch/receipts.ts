/** A key and a value that a transaction writes along with its releases. */
export interface Receipt {
  readonly key: string;
  readonly value: string;
}

/**
 * The receipts of one lease. After a release whose reply was lost, the entry is gone whether the
 * release deleted it or someone else did earlier. Only the receipt tells which.
 */
export class Receipts {
  readonly #freeKeys: string[] = [];
  #keys = 0;
  #issued = 0;

  constructor(readonly keyPrefix: string) {}

  issue(): Receipt {
    const key = this.#freeKeys.pop() ?? `${this.keyPrefix}${this.#keys++}`;
    return { key, value: String(++this.#issued) };
  }

  /** Lets the key be used again. Only for a receipt whose transaction has a known outcome. */
  recycle({ key }: Receipt): void {
    this.#freeKeys.push(key);
  }
}
