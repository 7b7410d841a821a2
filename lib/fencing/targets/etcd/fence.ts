import { FencedError, quote } from '../../../errors';
import type { Requester } from '../../../requests/requester';
import { failedAs, type Op, type Store, type TxnResult } from '../../../store/store';
import { fenceGone } from '../../damage';
import { newId } from '../../id';
import { writeOnce, type Fate, type Unconfirmed } from '../../write-once';
import { parseStored, putOf, unchanged, type StoredFence } from './stored';

/** A write whose reply is lost can be settled until this many changes have followed it. */
const REMEMBERED = 16;

interface State {
  /** One for each name. */
  readonly fences: readonly StoredFence[];
  /** Stands in for each fence that is absent, since that one may have been pruned. */
  readonly floor: StoredFence;
}

interface Change {
  readonly id: string;
  readonly ops: readonly Op[];
}

const isAbsent = ({ revision }: StoredFence) => revision === 0;
const emptyChange = (): Change => ({ id: newId(), ops: [] });

/** Each attempt ends in some change to the fences, so none is left pending. */
function fateOf(id: string, base: State, now: State): Fate {
  const remembers = (change?: string) => now.fences[0]?.changes.some((each) => each === change);
  if (remembers(id)) return 'applied';
  // It could only have come straight after the change that it was built on.
  return remembers(base.fences[0]?.changes.at(-1)) ? 'superseded' : 'forgotten';
}

/**
 * The fence keys of one writer. Every transaction is conditional on their revisions and rewrites
 * them, so it applies at most once, and never after anything that was sent later has applied.
 */
export class EtcdFence {
  readonly #requester: Pick<Requester, 'call'>;
  readonly #token: number;
  #seen: State;

  constructor(
    requester: Pick<Requester, 'call'>,
    keys: { fences: readonly string[]; floor: string },
    token: number,
  ) {
    this.#requester = requester;
    this.#token = token;
    const absent = (key: string) => parseStored(key, undefined);
    this.#seen = { fences: keys.fences.map(absent), floor: absent(keys.floor) };
  }

  async raise(signal: AbortSignal): Promise<void> {
    while (this.#seen.fences.some(({ token }) => token !== this.#token)) {
      const base = this.#seen;
      this.#refuseIfOvertaken(base);
      this.#seen = await this.#requester.call(
        (store, failoverMs) => this.#swap(store, failoverMs, base, emptyChange()),
        signal,
      );
    }
  }

  async write(ops: readonly Op[], signal: AbortSignal): Promise<void> {
    const change = { id: newId(), ops };
    await writeOnce(
      {
        where: 'etcd',
        attempt: (base) => this.#attempt(base, change, signal),
        fate: (base, now) => fateOf(change.id, base, now),
      },
      this.#seen,
    );
  }

  async #attempt(base: State, change: Change, signal: AbortSignal): Promise<Unconfirmed<State>> {
    this.#refuseIfOvertaken(base);
    signal.throwIfAborted();
    const deleted = base.fences.find(isAbsent);
    if (deleted) throw fenceGone(quote(deleted.key));

    let unanswered = 0;
    const sent = this.#requester.call(async (store, failoverMs) => {
      unanswered++;
      try {
        // Once the write has been ended, an empty change shuts out its earlier copies.
        const now = await this.#swap(
          store,
          failoverMs,
          base,
          signal.aborted ? emptyChange() : change,
        );
        unanswered--;
        return now;
      } catch (error) {
        if (!failedAs(error, 'unanswered')) unanswered--;
        throw error;
      }
    });
    this.#seen = await sent.catch(() => base);
    return {
      indeterminate: unanswered > 0,
      // A transaction answers with the state, whether it was applied or not.
      reread: () => sent,
      mayRetry: () => true,
    };
  }

  /** Applies a change if the keys are still as in `base`, and resolves to how they are now. */
  async #swap(store: Store, failoverMs: number, base: State, { id, ops }: Change): Promise<State> {
    const { fences, floor } = base;
    const next = fences.map(({ key, changes }) => ({
      key,
      token: this.#token,
      changes: [...changes.slice(1 - REMEMBERED), id],
    }));
    const when = (fences.some(isAbsent) ? [floor, ...fences] : fences).map(unchanged);
    const reads = [floor, ...fences].map(({ key }): Op => ({ op: 'read', key }));
    const found = ({ results }: TxnResult): State => ({
      floor: parseStored(floor.key, results[0]?.kvs[0]),
      fences: fences.map(({ key }, index) => parseStored(key, results[index + 1]?.kvs[0])),
    });

    try {
      const success = [...next.map(putOf), ...ops];
      const result = await store.txn({ when, success, failure: reads }, failoverMs);
      if (!result.succeeded) return found(result);
      return { floor, fences: next.map((each) => ({ ...each, revision: result.revision })) };
    } catch (error) {
      if (!failedAs(error, 'no-space')) throw error;
      // The write that crosses the quota is applied, and reported as refused all the same.
      const result = await store.txn({ when, success: [], failure: reads }, failoverMs);
      if (result.succeeded) throw error;
      return found(result);
    }
  }

  #refuseIfOvertaken({ fences, floor }: State): void {
    const highest = Math.max(...fences.map((fence) => (isAbsent(fence) ? floor : fence).token));
    if (highest > this.#token) throw new FencedError(this.#token, highest);
  }
}
