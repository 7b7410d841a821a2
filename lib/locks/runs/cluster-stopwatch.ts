import type { Keys } from '../../queue/keys';
import { absent, unchanged } from '../../store/compares';
import { FAILOVER_MS, type KeyValue, type LeaseId, type Store } from '../../store/store';
import { deserialize, serialize } from './record-formats';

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
  /** The time that the stopwatch shows. */
  readonly seconds: number;
  /** The least that its lease has been seen to have left. */
  readonly remainingSeconds: number;
  /** The Raft term in which that lease was granted. */
  readonly term: number;
}

/**
 * Reads a clock that all clients share, and that depends on none of theirs: the time for which etcd
 * has been counting down a long lease. An election starts that lease afresh, and the time from the
 * last reading to the election goes uncounted. So the stopwatch can be slow, but is never fast.
 */
export async function readStopwatch(store: Store, keys: Keys): Promise<StopwatchTime> {
  const key = keys.internal('once-stopwatch', 'reading');
  const read = { op: 'read', key } as const;
  for (;;) {
    const lookup = { when: [], success: [read], failure: [] };
    const { results, term } = await store.txn(lookup, FAILOVER_MS);
    const stored = results[0]?.kvs[0];
    const { lease, reading } = await advance(store, stored, term);
    const time = { seconds: reading.seconds, epoch: lease };
    const sinceStored = reading.seconds - (parse(stored)?.seconds ?? 0);
    if (lease === stored?.lease && sinceStored < STORE_EVERY_SECONDS) return time;
    const { results: after } = await store.txn(
      {
        when: [stored ? unchanged(stored) : absent({ key })],
        success: [{ op: 'put', key, value: serialize(reading), lease }, read],
        failure: [read],
      },
      FAILOVER_MS,
    );
    // Where another client has read the stopwatch just now, its reading serves as well.
    const current = after.at(-1)?.kvs[0];
    for (const unused of new Set([stored?.lease, lease])) {
      if (unused && unused !== '0' && unused !== current?.lease) {
        await store.revoke(unused, FAILOVER_MS);
      }
    }
    const seconds = parse(current)?.seconds;
    if (current && seconds !== undefined) return { seconds, epoch: current.lease };
  }
}

/**
 * Adds what the lease has counted down since the last reading. After an election it is unknown from
 * where etcd counts, and it can even report centuries, so the stopwatch moves to a new lease.
 */
async function advance(
  store: Store,
  stored: KeyValue | undefined,
  term: number,
): Promise<{ lease: LeaseId; reading: Reading }> {
  const last = parse(stored);
  const state = stored && last && (await store.describe(stored.lease, FAILOVER_MS));
  const counted = state ? last.remainingSeconds - state.remainingSeconds : 0;
  const seconds = (last?.seconds ?? 0) + Math.max(counted, 0);
  // A new lease is taken to have a second less than it has, since etcd rounds what is left down.
  if (state && last.term === term && counted >= -1) {
    const remainingSeconds = Math.min(last.remainingSeconds, state.remainingSeconds);
    return { lease: stored.lease, reading: { seconds, remainingSeconds, term } };
  }
  const { id } = await store.grant(TTL_SECONDS, FAILOVER_MS);
  return { lease: id, reading: { seconds, remainingSeconds: TTL_SECONDS - 1, term } };
}

function parse(stored: KeyValue | undefined): Reading | undefined {
  const reading = deserialize(stored) as Reading | undefined;
  return [reading?.seconds, reading?.remainingSeconds].every(Number.isSafeInteger)
    ? reading
    : undefined;
}
