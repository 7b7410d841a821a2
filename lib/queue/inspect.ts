import type { Requester } from '../requests/requester';
import type { Read, KeyValue, KeyRange } from '../store/store';
import { labelOf, type Claim } from './claim';
import { decide, horizonOf } from './grant-rule';
import type { Keys } from './keys';
import { leavePart } from './parts';

/** A holder of a lock, or a waiter for it. */
export interface EntryInfo {
  /** Its client's `holder` option. For an entry made by another library, its lease. */
  readonly holder: string;
  readonly token: number;
  readonly mode: Claim['mode'];
  /** By its own machine's clock. Null for an entry made by another library. */
  readonly queuedAt: Date | null;
}

/** A lock's entries in etcd, in queue order. */
export interface LockState {
  readonly holders: EntryInfo[];
  readonly waiters: EntryInfo[];
}

/** What `list` gives for each lock. */
export interface NamedLockState extends LockState {
  readonly name: string;
}

/** etcd walks all the keys that are left for each page, whatever its limit, so pages are large. */
export const PAGE_ROWS = 10_000;

/** The state of one queue, from all its rows. */
export function stateOf(rows: readonly KeyValue[]): LockState {
  const state: LockState = { holders: [], waiters: [] };
  const ahead: Claim[] = [];
  for (const row of rows.toSorted((a, b) => a.createRevision - b.createRevision)) {
    const { holder, claim, queuedAt } = labelOf(row);
    // The holders are all of one kind, so the nearest decide, however many there are.
    const holds =
      state.waiters.length === 0 &&
      decide(claim, ahead.slice(-horizonOf(claim)), (each) => each).blockers.length === 0;
    if (holds) ahead.push(claim);
    state[holds ? 'holders' : 'waiters'].push({
      holder,
      token: row.createRevision,
      mode: claim.mode,
      queuedAt: queuedAt === undefined ? null : new Date(queuedAt),
    });
  }
  return state;
}

/** Looks at queues from outside them, and removes entries by force. */
export class Inspector {
  constructor(
    private readonly link: Requester,
    private readonly keys: Keys,
  ) {}

  async inspect(name: string): Promise<LockState> {
    return stateOf((await this.#readQueues([name])).flat());
  }

  async isCurrent(names: readonly string[], token: number): Promise<boolean> {
    const queues = await this.#readQueues(names, token);
    return queues.every((rows) => stateOf(rows).holders.some((entry) => entry.token === token));
  }

  async forceRelease(names: readonly string[], token: number): Promise<boolean> {
    const rows = (await this.#readQueues(names, token)).flat();
    const keys = rows.filter((row) => row.createRevision === token).map(({ key }) => key);
    if (keys.length === 0) return false;
    const { when, ops } = leavePart(keys, token);
    let attempts = 0;
    const { results } = await this.link.call((store, timeoutMs) => {
      attempts++;
      return store.txn({ when, success: ops, failure: [] }, timeoutMs);
    });
    // An attempt whose reply was lost may be what removed it.
    return attempts > 1 || results.some(({ deleted }) => deleted > 0);
  }

  async *list(): AsyncGenerator<NamedLockState, void, undefined> {
    let name: string | undefined;
    let rows: KeyValue[] = [];
    for (const span of this.keys.queues()) {
      for await (const page of this.#pages(span)) {
        for (const row of page) {
          const next = this.keys.nameOf(row.key);
          if (next !== name) {
            if (name !== undefined) yield { name, ...stateOf(rows) };
            [name, rows] = [next, []];
          }
          rows.push(row);
        }
      }
    }
    if (name !== undefined) yield { name, ...stateOf(rows) };
  }

  /** No queue is split between pages, so each lock is shown as it was at one moment. */
  async *#pages({ key, end }: KeyRange): AsyncGenerator<readonly KeyValue[]> {
    const pageFrom = (from: string) => {
      const page = this.link.read([{ op: 'read', key: from, end, limit: PAGE_ROWS }]);
      page.catch(() => undefined); // The caller may stop before it gets there.
      return page;
    };
    // etcd works on each page while the caller goes through the one before.
    for (let page = pageFrom(key); ;) {
      const [rows = []] = await page;
      const last = rows[PAGE_ROWS - 1];
      if (!last) {
        yield rows;
        return;
      }
      const name = this.keys.nameOf(last.key);
      const queue = name === undefined ? undefined : this.keys.queue(name);
      if (name !== undefined && queue?.end !== undefined && last.key.startsWith(queue.key)) {
        const reading = this.#readQueues([name]);
        page = pageFrom(queue.end);
        const [whole = []] = await reading;
        yield rows.filter((row) => !row.key.startsWith(queue.key));
        yield whole;
      } else {
        page = pageFrom(`${last.key}\0`);
        yield rows;
      }
    }
  }

  #readQueues(names: readonly string[], createdBy?: number): Promise<(readonly KeyValue[])[]> {
    return this.link.read(
      names.map((name): Read => ({
        op: 'read',
        ...this.keys.queue(name),
        maxCreateRevision: createdBy,
      })),
    );
  }
}
