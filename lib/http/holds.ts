import { PROOF_OF_MAJORITY } from '../lease/renewal';
import type { ClientContext } from '../locks/client-context';
import { Batcher } from '../queue/batcher';
import { encodeLabel, labelOf, type Label } from '../queue/claim';
import { readFront } from '../queue/parts';
import type { Compare, LeaseId, Read, KeyValue } from '../store/store';

/** How a caller names its hold. */
export interface HoldId {
  readonly name: string;
  readonly holder: string;
  readonly token: number;
}

interface Found {
  readonly row: KeyValue;
  readonly label: Label & { readonly seconds: number };
}

function unchanged({ key, modRevision }: KeyValue): Compare {
  return { key, revision: 'mod', is: '=', value: modRevision };
}

/** Renews and releases detached holds, from nothing but what is in etcd. */
export class DetachedHolds {
  /** Not the client's, where a renewal's read could wait behind a flood of joins. */
  readonly #batcher: Batcher;

  constructor(private readonly core: ClientContext) {
    this.#batcher = new Batcher(core.requester);
  }

  /** The entry at the front of a lock's queue, which holds it. */
  async front(name: string): Promise<KeyValue | undefined> {
    return (await this.#read(readFront(this.core.keys.queue(name))))[0];
  }

  queue(name: string): Promise<readonly KeyValue[]> {
    return this.#read({ op: 'read', ...this.core.keys.queue(name) });
  }

  /** The whole seconds that an entry has left unless it is renewed. Null where it has no lease. */
  async secondsLeft({ lease }: KeyValue): Promise<number | null> {
    if (lease === '0') return null;
    const state = await this.core.requester.call((store, timeoutMs) =>
      store.describe(lease, timeoutMs),
    );
    return state?.remainingSeconds ?? 0;
  }

  /** Resolves to the seconds that the hold now has, or to undefined where it is not held. */
  async renew(id: HoldId, seconds?: number): Promise<number | undefined> {
    for await (const { row, label } of this.#versions(id)) {
      const granted = await (seconds === undefined || seconds === label.seconds
        ? this.#keepAlive({ row, label })
        : this.#move({ row, label }, seconds));
      if (granted !== undefined) return granted;
    }
    return undefined;
  }

  /** Resolves to whether the hold was there to release. */
  async release(id: HoldId): Promise<boolean> {
    let held = false;
    for await (const { row } of this.#versions(id)) {
      await this.#revoke(row.lease);
      held = true;
    }
    return held;
  }

  /**
   * The hold's entry, and then the entry again each time that another request has moved it to a new
   * lease meanwhile. An entry that is not detached may share its lease, so it is never offered.
   */
  async *#versions({ name, holder, token }: HoldId): AsyncGenerator<Found> {
    for (let seen = 0; ;) {
      const row = await this.front(name);
      if (row?.createRevision !== token || row.modRevision === seen) return;
      const { seconds, ...label } = labelOf(row);
      if (label.holder !== holder || seconds === undefined) return;
      seen = row.modRevision;
      yield { row, label: { ...label, seconds } };
    }
  }

  /** A leader that is cut off still acknowledges keepalives, so a majority has to confirm this. */
  #keepAlive({ row, label }: Found): Promise<number | undefined> {
    const proof = { ...PROOF_OF_MAJORITY, when: [unchanged(row)] };
    return this.core.requester.call(async (store, timeoutMs) => {
      if (!(await store.keepAlive(row.lease, timeoutMs))) return undefined;
      return (await store.txn(proof, timeoutMs)).succeeded ? label.seconds : undefined;
    });
  }

  /** A lease's TTL is fixed, so the key moves to a new one. Its create revision stays. */
  async #move({ row, label }: Found, seconds: number): Promise<number | undefined> {
    const { requester: link } = this.core;
    const lease = await link.call((store, timeoutMs) => store.grant(seconds, timeoutMs));
    const value = encodeLabel({ ...label, seconds: lease.ttlSeconds });
    const { succeeded, results } = await link.call((store, timeoutMs) =>
      store.txn(
        {
          when: [unchanged(row)],
          success: [{ op: 'put', key: row.key, value, lease: lease.id }],
          failure: [{ op: 'read', key: row.key }],
        },
        timeoutMs,
      ),
    );
    // An attempt whose reply was lost may have moved it.
    const moved = succeeded || results[0]?.rows[0]?.lease === lease.id;
    this.#revoke(moved ? row.lease : lease.id).catch(() => undefined); // It is empty, and lapses.
    return moved ? lease.ttlSeconds : undefined;
  }

  /** Every request starts with a read, so those that arrive together share a transaction. */
  async #read(read: Read): Promise<readonly KeyValue[]> {
    const snapshot = await this.core.requester.serve((wanted) =>
      this.#batcher.read([read], wanted),
    );
    return snapshot?.view[0] ?? [];
  }

  #revoke(lease: LeaseId): Promise<void> {
    return this.core.requester.call((store, timeoutMs) => store.revoke(lease, timeoutMs));
  }
}
