import { type Event, type History, only } from '../history';
import { PROBE_EVERY_MS, TTL_MS } from '../plan';

type Loss = Event<'loss'>;

/** A renewal takes two round trips, and may have to wait for the one before it. */
const slowestUsefulMs = (ttlMs: number) => ttlMs / 5;

/** Whether, when the probe was sent, the worker ran and some member would have served it in time. */
function couldRenew({ since, tookMs }: Event<'probe'>, own: Event<'hindrance'>[], ttlMs: number) {
  const current = own.filter((hindrance) => hindrance.since <= since && since <= hindrance.at);
  return tookMs.some((took, index) => {
    const totalMs = current
      .filter(({ member = index }) => member === index)
      .reduce((sum, { delayMs = Infinity }) => sum + delayMs, took ?? Infinity);
    return totalMs <= slowestUsefulMs(ttlMs);
  });
}

/**
 * The holds lost by workers that were running and could reach a majority, for more than two thirds of
 * the TTL before the loss. A lease that the schedule revoked does not count, nor does a stall of work
 * that reports no progress. One that etcd revoked by itself does.
 */
export function needlessLosses(history: History): Loss[] {
  const probes = only(history, 'probe');
  const hindrances = only(history, 'hindrance');
  const removals = only(history, 'removal');

  const intended = ({ worker, reason, ttlMs, at }: Loss) =>
    (reason === 'stalled' && ttlMs === TTL_MS) ||
    removals.some((each) => each.worker === worker && each.since < at && at < each.at + TTL_MS);

  function wasAble({ worker, ttlMs, at }: Loss): boolean {
    const from = Math.max(at - ttlMs, probes[0]?.since ?? 0);
    const own = hindrances.filter((hindrance) => hindrance.worker === worker);
    const able = probes.filter(
      (probe) => from <= probe.since && probe.since < at && couldRenew(probe, own, ttlMs),
    );
    return at - from - able.length * PROBE_EVERY_MS < ttlMs / 3;
  }

  return only(history, 'loss').filter((loss) => !intended(loss) && wasAble(loss));
}
