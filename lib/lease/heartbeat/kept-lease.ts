import { setTimeout as sleep } from 'node:timers/promises';
import type { Batcher } from '../../batch/batcher';
import type { Requester } from '../../requests/requester';
import type { KeyValue, Store } from '../../store/store';
import { ActivityRecord } from '../activity';
import { moveIfUnchanged } from '../operations';
import { renewCurrent, type LeaseIds } from '../renewal';
import { timingOf, type Timing } from '../timing';
import { EntryCell, LeaseCell } from './cells';
import { KeptEntry, type EntryKeeper } from './kept-entry';
import type { LeaseSnapshot } from './standby';

/** The main thread wakes no one when it changes a cell, so the cells are read this often. */
const POLL_MS = 100;
/** All entries are read this often, to notice a forced removal. A fuller lease is read less often. */
const AUDIT_MS = 500;
const AUDIT_MS_PER_ENTRY = 10;

/** In the heartbeat thread: one delegated lease. Its times count from the start of the delegation. */
export class KeptLease implements EntryKeeper {
  readonly cell: LeaseCell;
  readonly #timing: Timing;
  readonly #entries: readonly KeptEntry[];
  readonly #activity: ActivityRecord;
  #ids: LeaseIds;
  #auditAt = AUDIT_MS;
  /** When the last renewal that counted was sent. */
  #sentAt: number;
  /**
   * A renewal that was due at the start is made even if the event loop has turned since. A loop that
   * turns once and blocks again gets no renewal of its own through.
   */
  #owesRenewal: boolean;

  constructor(
    private readonly requester: Requester,
    readonly batcher: Batcher,
    private readonly snapshot: LeaseSnapshot,
    private readonly now: () => number,
  ) {
    const { memory, ids, ttlMs, sentAt, entries, activity } = snapshot;
    this.#timing = timingOf(ttlMs);
    this.cell = new LeaseCell(memory, 0);
    this.#entries = entries.map(
      (entry, index) => new KeptEntry(this, entry, new EntryCell(memory, index, 0)),
    );
    this.#activity = new ActivityRecord(requester.store, activity, this.#timing);
    this.#ids = ids;
    this.#sentAt = sentAt;
    this.#owesRenewal = sentAt + this.#timing.periodMs <= 0;
  }

  get ids(): LeaseIds {
    return this.#ids;
  }

  /** As an `OperationCaller`: whether the lease is still this thread's to keep. */
  get running(): boolean {
    if (this.cell.gone || this.now() >= this.#sentAt + this.#timing.validityMs) return false;
    return this.#owesRenewal || !this.cell.reclaimed;
  }

  /** Resolves when the lease has been reclaimed or has ended. */
  async keep(): Promise<void> {
    if (this.running) this.cell.mark('accepted');
    await Promise.all([this.#keepRenewing(), this.#keepChecking()]);
  }

  async move(found: KeyValue): Promise<void> {
    const move = moveIfUnchanged(found);
    const txn = { when: move.when, success: move.ops(this.#ids[0]), failure: [] };
    await this.requester.store.txn(txn, this.#timing.failoverMs);
  }

  onGone(): void {
    this.cell.mark('gone');
  }

  async #keepRenewing(): Promise<void> {
    while (this.running) {
      const due = this.now() >= this.#sentAt + this.#timing.periodMs;
      if (due && this.#worthRenewing()) await this.#renew();
      await sleep(POLL_MS);
    }
  }

  async #renew(): Promise<void> {
    let sentAt = 0;
    const attempt = (store: Store) => {
      sentAt = this.now();
      return renewCurrent(store, this.#ids, this.#timing.failoverMs);
    };
    const wanted = () => this.running && this.#worthRenewing();
    const renewal = await this.requester.retryWhile(attempt, wanted).catch(() => undefined);
    // A late acknowledgement revives nothing.
    if (!renewal || this.now() >= this.#sentAt + this.#timing.validityMs) return;
    if (renewal.is === 'gone') return this.onGone();
    this.#sentAt = sentAt;
    this.#owesRenewal = false;
    this.cell.markRenewed(sentAt);
    if (this.cell.reclaimed) return;
    const activities = () => this.#entries.flatMap((entry) => entry.activities());
    void this.#activity.writeIfDue(this.#ids[0], this.now(), activities);
    // The main thread can take over one replacement, and has none of its own under way.
    if (renewal.term > this.snapshot.term && this.#ids.length === 1) await this.#replace();
  }

  /** Grants a new etcd lease after an election, as `EtcdLease` does. The audits then move the keys. */
  async #replace(): Promise<void> {
    const { ttlMs, failoverMs } = this.#timing;
    const next = await this.requester.store.grant(ttlMs / 1000, failoverMs).catch(() => undefined);
    if (!next || !this.cell.offerReplacement(next)) return;
    this.#ids = [next.id, ...this.#ids];
    this.#auditAt = 0;
  }

  /** As in the main thread, a dead entry is never kept alive for long, even for the live ones' sake. */
  #worthRenewing(): boolean {
    const now = this.now();
    const entries = this.#entries;
    if (entries.some((entry) => entry.overdue(now - this.#timing.ttlMs))) return false;
    return entries.some((entry) => entry.wanted(now));
  }

  async #keepChecking(): Promise<void> {
    const auditMs = Math.max(AUDIT_MS, AUDIT_MS_PER_ENTRY * this.#entries.length);
    while (this.running) {
      const now = this.now();
      const auditing = now >= this.#auditAt;
      if (auditing) this.#auditAt = now + auditMs;
      const entries = this.#entries.filter((entry) => auditing || entry.overdue(now));
      await Promise.allSettled(entries.map((entry) => entry.check(now)));
      await sleep(POLL_MS);
    }
  }
}
