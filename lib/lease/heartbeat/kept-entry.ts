import type { Batcher } from '../../batch/batcher';
import type { OperationCaller } from '../../batch/operation';
import type { KeyValue, Read } from '../../store/store';
import type { EntryActivity } from '../activity';
import { deleteIfUnchanged } from '../operations';
import type { LeaseIds } from '../renewal';
import type { EntryCell, LeaseCell } from './cells';
import type { LeaseSnapshot } from './standby';

/** What an entry needs of its lease. */
export interface EntryKeeper extends OperationCaller {
  readonly batcher: Batcher;
  readonly cell: LeaseCell;
  readonly ids: LeaseIds;
  /** Makes one attempt to put the key on the current etcd lease. */
  move(found: KeyValue): Promise<void>;
}

/** In the heartbeat thread: one entry of a delegated lease. */
export class KeptEntry {
  /** Whether the last read found none of its keys. */
  #absent = false;
  /** For an entry that was still joining, it is known from the first read that finds the keys. */
  #token: number | undefined;

  constructor(
    private readonly lease: EntryKeeper,
    private readonly entry: LeaseSnapshot['entries'][number],
    private readonly cell: EntryCell,
  ) {
    this.#token = entry.token;
  }

  wanted(now: number): boolean {
    return now < this.cell.dueAt && !this.cell.evicted;
  }

  /** Whether it should have been deleted by `time`, and may still be in etcd. */
  overdue(time: number): boolean {
    return this.cell.dueAt <= time && !this.#absent;
  }

  activities(): EntryActivity[] {
    const token = this.#token;
    const { progressAt } = this.cell;
    if (token === undefined || progressAt === undefined) return [];
    return this.entry.keys.map((key) => ({ key, token, progressAt }));
  }

  /**
   * Reads its keys, and marks it where one is missing. Deletes them where its time has passed, and else
   * moves any that are on a lease which is being replaced.
   */
  async check(now: number): Promise<void> {
    const { lease, cell } = this;
    const { batcher } = lease;
    const { keys } = this.entry;
    const token = this.#token;
    const due = cell.dueAt <= now;
    const reads = keys.map((key): Read => ({ op: 'read', key }));
    const snapshot = await batcher.read(reads, lease);
    if (!snapshot) return;
    const own = snapshot.found
      .flat()
      .filter((row) => lease.ids.includes(row.lease))
      .filter((row) => token === undefined || row.createRevision === token);
    this.#absent = own.length === 0;
    // Once the lease is reclaimed its keys can be used again, so the read may show another entry's.
    if (lease.cell.reclaimed) return;
    this.#token ??= own[0]?.createRevision;
    // The keys are put and released together, so one that is there shows that all should be.
    const expected = token !== undefined || !this.#absent;
    if (expected && own.length < keys.length && !cell.evicted) cell.markMissing();
    if (!this.#absent && due && cell.evictIfDue(now)) {
      await Promise.all(own.map((row) => batcher.submit(deleteIfUnchanged(row))));
    } else {
      await Promise.all(
        own.filter((row) => row.lease !== lease.ids[0]).map((row) => lease.move(row)),
      );
    }
  }
}
