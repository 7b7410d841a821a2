import type { Batcher } from '../../batch/batcher';
import type { OperationCaller } from '../../batch/operation';
import type { LeaseId, Read } from '../../store/store';
import type { EntryActivity } from '../activity';
import { deleteIfUnchanged } from '../deletion';
import type { EntryCell, LeaseCell } from './cells';
import type { LeaseSnapshot } from './standby';

/** In the heartbeat thread: one entry of a delegated lease. */
export class KeptEntry {
  /** Whether the last read found none of its keys. */
  #absent = false;
  /** For an entry that was still joining, it is known from the first read that finds the keys. */
  #token: number | undefined;

  constructor(
    private readonly batcher: Batcher,
    private readonly lease: { readonly ids: readonly LeaseId[]; readonly cell: LeaseCell },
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

  /** Reads its keys. Marks it where one is missing, and deletes them where its time has passed. */
  async check(now: number, caller: OperationCaller): Promise<void> {
    const { batcher, lease, cell } = this;
    const { keys } = this.entry;
    const token = this.#token;
    const due = cell.dueAt <= now;
    const reads = keys.map((key): Read => ({ op: 'read', key }));
    const snapshot = await batcher.read(reads, caller);
    if (!snapshot) return;
    const own = snapshot.found
      .flat()
      .filter((row) => lease.ids.includes(row.lease))
      .filter((row) => token === undefined || row.createRevision === token);
    this.#absent = own.length === 0;
    // Once the lease is reclaimed its keys can be used again, so the read may show another entry's.
    if (lease.cell.reclaimed) return;
    this.#token ??= own[0]?.createRevision;
    if (token !== undefined && own.length < keys.length && !cell.evicted) cell.markMissing();
    if (this.#absent || !due || !cell.evictIfDue(now)) return;
    await Promise.all(own.map((row) => batcher.submit(deleteIfUnchanged(row))));
  }
}
