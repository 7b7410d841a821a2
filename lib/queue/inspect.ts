import type { Batcher } from '../batch/batcher';
import type { RequestOptions } from '../requests/deadline';
import type { Requester } from '../requests/requester';
import type { KeyRange, KeyValue, Read } from '../store/store';
import { entryValueOf } from './entry-value';
import { blockersOf, readLimitOf } from './grant-rule';
import type { Keys } from './keys';
import type { Mode } from './mode';
import { deleteOperation } from './operations';
import { QueueActivity } from './queue-activity';
import type { QueueView } from './reads';

/** A holder of a lock, or a waiter for it. */
export interface EntryInfo {
  /** Its client's `holder` option. For an entry made by another library, its lease. */
  readonly holder: string;
  readonly token: number;
  readonly mode: 'exclusive' | 'shared' | 'semaphore';
  /** By its own machine's clock. Null for an entry made by another library. */
  readonly queuedAt: Date | null;
  /**
   * From `inspect`, for a long hold that has reported progress: when it last did, by its own machine's
   * clock. It can be about a TTL behind.
   */
  readonly progressAt?: Date;
}

/** A lock's entries in etcd, in queue order. */
export interface LockState {
  readonly holders: EntryInfo[];
  readonly waiters: EntryInfo[];
  /** From `inspect`, where there are any: how many more callers wait in their clients' memory. */
  readonly waitingInMemory?: number;
}

/** What `list` gives for each lock. */
export interface NamedLockState extends LockState {
  readonly name: string;
}

/** etcd walks all the keys that are left for each page, whatever its limit, so pages are large. */
export const PAGE_KEYS = 10_000;

/** @internal The state of one queue, from all its entries. */
export function stateOf(entries: readonly KeyValue[], activity?: QueueActivity): LockState {
  const state: LockState = { holders: [], waiters: [] };
  const ahead: Mode[] = [];
  for (const entry of entries.toSorted((a, b) => a.createRevision - b.createRevision)) {
    const { holder, mode, queuedAt } = entryValueOf(entry);
    // The holders are all of one kind, so the nearest decide, however many there are.
    const holds =
      state.waiters.length === 0 &&
      blockersOf(mode, ahead.slice(-readLimitOf(mode)), (each) => each).length === 0;
    if (holds) ahead.push(mode);
    const progressAt = activity?.progressAt(entry);
    state[holds ? 'holders' : 'waiters'].push({
      holder,
      token: entry.createRevision,
      mode: mode.is,
      queuedAt: queuedAt === undefined ? null : new Date(queuedAt),
      ...(progressAt && { progressAt }),
    });
  }
  const waitingInMemory = activity?.waitingInMemory(entries);
  return waitingInMemory ? { ...state, waitingInMemory } : state;
}

/** @internal Looks at queues from outside them, and removes entries by force. */
export class Inspector {
  constructor(
    private readonly requester: Requester,
    private readonly batcher: Batcher,
    private readonly keys: Keys,
  ) {}

  inspect(name: string, options: RequestOptions): Promise<LockState> {
    const { batcher, keys } = this;
    return this.requester.withDeadline(options, async (deadline) => {
      const entries = (await batcher.read(this.#reads([name]), deadline))?.found.flat() ?? [];
      return stateOf(entries, await QueueActivity.read(batcher, keys, entries, deadline));
    });
  }

  async isCurrent(
    names: readonly string[],
    token: number,
    options: RequestOptions,
  ): Promise<boolean> {
    const queues = await this.#readQueues(names, options, token);
    return queues.every((queue) => stateOf(queue).holders.some((entry) => entry.token === token));
  }

  forceRelease(names: readonly string[], token: number, options: RequestOptions): Promise<boolean> {
    return this.requester.withDeadline(options, async (deadline) => {
      const snapshot = await this.batcher.read(this.#reads(names, token), deadline);
      const entries = snapshot?.found.flat().filter((each) => each.createRevision === token) ?? [];
      if (entries.length === 0) return false;
      const keys = entries.map(({ key }) => key);
      const deletion = deleteOperation(keys, token);
      const txn = { when: deletion.when, success: deletion.ops(undefined), failure: [] };
      let attempts = 0;
      const { results } = await this.requester.retryUntil(deadline, (store, failoverMs) => {
        attempts++;
        return store.txn(txn, failoverMs);
      });
      // An attempt whose reply was lost may be what removed it.
      return attempts > 1 || results.some(({ deleted }) => deleted > 0);
    });
  }

  /** `options` bound the read of each page. */
  async *list(options: RequestOptions): AsyncGenerator<NamedLockState, void, undefined> {
    let name: string | undefined;
    let entries: KeyValue[] = [];
    for (const range of this.keys.queues()) {
      for await (const page of this.#pages(range, options)) {
        for (const entry of page) {
          const next = this.keys.nameOf(entry.key);
          if (next !== name) {
            if (name !== undefined) yield { name, ...stateOf(entries) };
            [name, entries] = [next, []];
          }
          entries.push(entry);
        }
      }
    }
    if (name !== undefined) yield { name, ...stateOf(entries) };
  }

  /** No queue is split between pages, so each lock is shown as it was at one moment. */
  async *#pages(
    { key, end }: KeyRange,
    options: RequestOptions,
  ): AsyncGenerator<readonly KeyValue[]> {
    const pageFrom = (from: string) => {
      const page = this.batcher.query([{ op: 'read', key: from, end, limit: PAGE_KEYS }], options);
      page.catch(() => undefined); // The caller may stop before it gets there.
      return page;
    };
    // etcd works on each page while the caller goes through the one before.
    for (let page = pageFrom(key); ;) {
      const [entries = []] = (await page).found;
      const last = entries[PAGE_KEYS - 1];
      if (!last) {
        yield entries;
        return;
      }
      const name = this.keys.nameOf(last.key);
      const queue = name === undefined ? undefined : this.keys.queue(name);
      if (name !== undefined && queue?.end !== undefined && last.key.startsWith(queue.key)) {
        const reading = this.#readQueues([name], options);
        page = pageFrom(queue.end);
        const [whole = []] = await reading;
        yield entries.filter((entry) => !entry.key.startsWith(queue.key));
        yield whole;
      } else {
        page = pageFrom(`${last.key}\0`);
        yield entries;
      }
    }
  }

  #reads(names: readonly string[], maxCreateRevision?: number): Read[] {
    return names.map((name) => ({ op: 'read', ...this.keys.queue(name), maxCreateRevision }));
  }

  async #readQueues(
    names: readonly string[],
    options: RequestOptions,
    maxCreateRevision?: number,
  ): Promise<QueueView> {
    return (await this.batcher.query(this.#reads(names, maxCreateRevision), options)).found;
  }
}
