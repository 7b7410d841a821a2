import { type History, only } from '../history';
import { PARTITION_COUNT, WORKERS } from '../plan';
import { calmsOf } from './liveness';
import { type Violation, violationsOf } from './violation';

function isSpread(shares: readonly (readonly number[])[]): boolean {
  const sizes = shares.map(({ length }) => length);
  const owned = shares.flat();
  return (
    shares.length === WORKERS.length &&
    owned.length === PARTITION_COUNT &&
    new Set(owned).size === PARTITION_COUNT &&
    Math.max(...sizes) - Math.min(...sizes) <= 1
  );
}

/** Whether, at some time in a calm, each partition had one owner and the shares were even. */
export function spreadsIn(calm: History): boolean {
  const latest = new Map<string, readonly number[]>();
  return only(calm, 'share').some(({ worker, partitions, at }) => {
    if (at > (calm[0]?.at ?? 0)) latest.set(worker, partitions);
    return isSpread([...latest.values()]);
  });
}

/** That no two workers hold one partition at once is checked with every other hold. */
export function checkPartitions(history: History): Violation[] {
  if (only(history, 'share').length === 0) return [];
  const lastShares = calmsOf(history)
    .filter((calm) => !spreadsIn(calm))
    .map((calm) => only(calm, 'share').slice(-WORKERS.length));
  return violationsOf('partitions are spread evenly after healing', lastShares);
}
