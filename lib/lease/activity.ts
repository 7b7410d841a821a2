import { createHash } from 'node:crypto';
import type { KeyValue, LeaseId, Store } from '../store/store';
import { asNumber, fieldsOf } from './stored-json';
import type { Timing } from './timing';

/** What an operator cannot tell from an entry itself. */
export interface Activity {
  /** Of a long hold: when its work last reported progress. */
  readonly progressAt?: number | undefined;
  /** Of a waiter: how many more callers of its client wait for that name in memory. */
  readonly inMemory?: number | undefined;
}

/** The activity of one key of an entry. */
export interface EntryActivity extends Activity {
  readonly key: string;
  readonly token: number;
}

/** Where a lease's record lies, and which client the lease belongs to. */
export interface ActivityPlace {
  readonly key: string;
  readonly client: string;
}

/** A record with more entries is written less often. */
const SPACING_MS_PER_ENTRY = 100;

/** A key can be a kilobyte long, and a token alone can belong to several names. */
function idOf(key: string, token: number): string {
  return `${token}-${createHash('sha256').update(key).digest('hex').slice(0, 8)}`;
}

/**
 * The key in which a lease shows its entries' activity. It is only for show. The entries themselves
 * are never written again, and a lease with nothing to show has no such key.
 */
export class ActivityRecord {
  /** The lease and the activities that were last written, as JSON. */
  #written: string | undefined;
  #dueAt = -Infinity;

  constructor(
    private readonly store: Store,
    readonly place: ActivityPlace,
    private readonly timing: Timing,
  ) {}

  /** Called after each renewal, with times by the clock that gave `now`. Never rejects. */
  async writeIfDue(lease: LeaseId, now: number, collect: () => EntryActivity[]): Promise<void> {
    if (now < this.#dueAt) return;
    const activities = collect();
    if (activities.length === 0 && this.#written === undefined) return;
    const content = JSON.stringify([lease, activities]);
    if (content === this.#written) return;
    this.#dueAt = now + Math.max(this.timing.ttlMs / 2, SPACING_MS_PER_ENTRY * activities.length);
    const toWallClock = Date.now() - now;
    const entries = activities.map(({ key, token, progressAt, inMemory }): [string, Activity] => [
      idOf(key, token),
      {
        progressAt: progressAt === undefined ? undefined : Math.round(progressAt + toWallClock),
        inMemory,
      },
    ]);
    const { key, client } = this.place;
    const value = JSON.stringify({ client, entries: Object.fromEntries(entries) });
    const txn = { when: [], success: [{ op: 'put', key, value, lease } as const], failure: [] };
    try {
      await this.store.txn(txn, this.timing.failoverMs);
      this.#written = content;
    } catch {
      // A later renewal tries again.
    }
  }
}

/** A record as it was read from etcd. Its times are in milliseconds since 1970. */
export class StoredActivity {
  readonly client: unknown;
  readonly #entries: Partial<Record<string, unknown>>;

  constructor(json: string) {
    const fields = fieldsOf(json);
    this.client = fields.client;
    this.#entries = Object(fields.entries) as Record<string, unknown>;
  }

  of({ key, createRevision }: KeyValue): Activity {
    const fields = Object(this.#entries[idOf(key, createRevision)]) as Record<string, unknown>;
    return { progressAt: asNumber(fields.progressAt), inMemory: asNumber(fields.inMemory) };
  }
}
