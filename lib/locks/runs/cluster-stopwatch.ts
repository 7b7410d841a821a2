import type { Keys } from '../../queue/keys';
import { absent, unchanged } from '../../store/compares';
import { FAILOVER_MS, type KeyValue, type Store } from '../../store/store';

/** Ten years. The key lapses with its lease, and the stopwatch then starts again from zero. */
const TTL_SECONDS = 315_576_000;

/** A reading this soon after the stored one is not stored, so frequent readers cost few writes. */
const STORE_EVERY_SECONDS = 10;

/** What the stopwatch shows. */
export interface StopwatchTime {
  readonly seconds: number;
  /** It changes whenever the stopwatch may have lost time: at an election, and at a new start. */
  readonly epoch: string;
}

/** What the stopwatch's key holds, as JSON. */
interface Reading {
  readonly format: 1;
  /** The time that the stopwatch shows. */
  readonly seconds: number;
  /** What its lease had left at that time. */
  readonly remainingSeconds: number;
}

/**
 * Reads a clock that all clients share, and that depends on none of theirs: the time for which etcd
 * has been counting down one long lease. An election starts that lease afresh, and the time from the
 * last reading to the election goes uncounted. So the stopwatch can be slow, but is never fast.
 */
export async function readStopwatch(store: Store, keys: Keys): Promise<StopwatchTime> {
  const key = keys.internal('once-stopwatch', 'reading');
  const read = { op: 'read', key } as const;
  for (;;) {
    const lookup = { when: [], success: [read], failure: [] };
    const { results, term } = await store.txn(lookup, FAILOVER_MS);
    const stored = results[0]?.rows[0];
    const { lease, reading } = await advance(store, stored);
    const time = { seconds: reading.seconds, epoch: `${lease}-${term}` };
    if (lease === stored?.lease && followsClosely(reading, parse(stored))) return time;
    const { succeeded, results: after } = await store.txn(
      {
        when: [stored ? unchanged(stored) : absent({ key })],
        success: [{ op: 'put', key, value: JSON.stringify(reading), lease }],
        failure: [read],
      },
      FAILOVER_MS,
    );
    if (succeeded) return time;
    if (lease !== stored?.lease) await store.revoke(lease, FAILOVER_MS);
    // Another client has read the stopwatch just now, so its reading serves as well.
    const row = after[0]?.rows[0];
    const theirs = parse(row);
    if (row && theirs) return { seconds: theirs.seconds, epoch: `${row.lease}-${term}` };
  }
}

function followsClosely(reading: Reading, last: Reading | undefined): boolean {
  if (!last || reading.remainingSeconds > last.remainingSeconds) return false;
  return reading.seconds - last.seconds < STORE_EVERY_SECONDS;
}

async function advance(
  store: Store,
  stored: KeyValue | undefined,
): Promise<{ lease: string; reading: Reading }> {
  const last = parse(stored);
  const state = stored && last && (await store.describe(stored.lease, FAILOVER_MS));
  if (!state) {
    const { id } = await store.grant(TTL_SECONDS, FAILOVER_MS);
    const seconds = last?.seconds ?? 0;
    return { lease: id, reading: { format: 1, seconds, remainingSeconds: TTL_SECONDS } };
  }
  const { remainingSeconds } = state;
  const seconds = last.seconds + Math.max(last.remainingSeconds - remainingSeconds, 0);
  return { lease: stored.lease, reading: { format: 1, seconds, remainingSeconds } };
}

function parse(stored: KeyValue | undefined): Reading | undefined {
  try {
    const reading = JSON.parse(stored?.value ?? '') as Reading;
    return [reading.seconds, reading.remainingSeconds].every(Number.isSafeInteger)
      ? reading
      : undefined;
  } catch {
    return undefined;
  }
}
