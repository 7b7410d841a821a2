import { FencedError, quote, WriteUnknownError } from '../../../errors';
import type { Requester } from '../../../requests/requester';
import { failedAs, type Op, type KeyValue, type Store, type TxnResult } from '../../../store/store';
import { fenceGone, parseFence } from '../../damage';
import { newId } from '../../id';

/** A write whose reply is lost can be settled until this many changes have followed it. */
const REMEMBERED = 16;

/** A fence key as last seen. One that is absent has revision 0. */
interface Seen {
  readonly key: string;
  readonly revision: number;
  readonly token: number;
  /** The ids of its latest changes, oldest first. */
  readonly changes: readonly string[];
}

/**
 * The fence keys of one writer. Every transaction is conditional on their revisions and rewrites
 * them, so it applies at most once, and never after anything that was sent later has applied.
 */
export class EtcdFence {
  readonly #link: Requester;
  readonly #token: number;
  #seen: readonly Seen[];

  constructor(link: Requester, keys: readonly string[], token: number) {
    this.#link = link;
    this.#token = token;
    this.#seen = keys.map((key) => parse(key, undefined));
  }

  async raise(signal: AbortSignal): Promise<void> {
    while (this.#seen.some(({ token }) => token !== this.#token)) {
      this.#refuseIfOvertaken();
      const base = this.#seen;
      this.#seen = await this.#link.call((store, ms) => this.#swap(store, ms, base), signal);
    }
  }

  async write(ops: readonly Op[], signal: AbortSignal): Promise<void> {
    do {
      this.#refuseIfOvertaken();
      signal.throwIfAborted();
      const deleted = this.#seen.find(({ revision }) => revision === 0);
      if (deleted) throw fenceGone(quote(deleted.key));
    } while (!(await this.#tryWrite(ops, signal)));
  }

  /** Resolves to whether `ops` were applied. Where they were not, they never will be. */
  async #tryWrite(ops: readonly Op[], signal: AbortSignal): Promise<boolean> {
    const base = this.#seen;
    const id = newId();
    let unanswered = 0;
    try {
      this.#seen = await this.#link.call(async (store, ms) => {
        unanswered++;
        try {
          // Once the hold is lost, an empty change is enough to settle the earlier attempts.
          const swap = signal.aborted ? undefined : { id, ops };
          const seen = await this.#swap(store, ms, base, swap);
          unanswered--;
          return seen;
        } catch (error) {
          if (!failedAs(error, 'unanswered')) unanswered--;
          throw error;
        }
      });
    } catch (cause) {
      throw unanswered > 0 ? new WriteUnknownError('etcd did not answer', { cause }) : cause;
    }
    const remembers = (change?: string) => this.#seen[0]?.changes.some((each) => each === change);
    if (remembers(id)) return true;
    // It could only have come straight after the change that it was built on.
    if (unanswered === 0 || remembers(base[0]?.changes.at(-1))) return false;
    throw new WriteUnknownError('its reply was lost, and many writes have followed it');
  }

  /** Applies a change if the keys are still as in `base`, and resolves to how they are now. */
  async #swap(
    store: Store,
    timeoutMs: number,
    base: readonly Seen[],
    { id, ops }: { id: string; ops: readonly Op[] } = { id: newId(), ops: [] },
  ): Promise<readonly Seen[]> {
    const token = this.#token;
    const next = base.map(({ key, changes }) => ({
      key,
      changes: [...changes.slice(1 - REMEMBERED), id],
    }));
    const puts = next.map(({ key, changes }): Op => {
      return { op: 'put', key, value: JSON.stringify({ format: 1, token, changes }) };
    });
    const reads = base.map(({ key }): Op => ({ op: 'read', key }));
    const found = ({ results }: TxnResult) =>
      base.map(({ key }, index) => parse(key, results[index]?.rows[0]));
    const when = base.map(
      ({ key, revision }) => ({ key, revision: 'mod', is: '=', value: revision }) as const,
    );

    try {
      const result = await store.txn(
        { when, success: [...puts, ...ops], failure: reads },
        timeoutMs,
      );
      if (!result.succeeded) return found(result);
      return next.map((each) => ({ ...each, token, revision: result.revision }));
    } catch (error) {
      if (!failedAs(error, 'no-space')) throw error;
      // The write that crosses the quota is applied, and reported as refused all the same.
      const result = await store.txn({ when, success: [], failure: reads }, timeoutMs);
      if (result.succeeded) throw error;
      return found(result);
    }
  }

  #refuseIfOvertaken(): void {
    const highest = Math.max(...this.#seen.map(({ token }) => token));
    if (highest > this.#token) throw new FencedError(this.#token, highest);
  }
}

function parse(key: string, row: KeyValue | undefined): Seen {
  if (!row) return { key, revision: 0, token: 0, changes: [] };
  const { token, changes } = parseFence<Pick<Seen, 'token' | 'changes'>>(
    row.value,
    quote(key),
    (fields) => Number.isSafeInteger(fields.token) && Array.isArray(fields.changes),
  );
  return { key, revision: row.modRevision, token, changes };
}
