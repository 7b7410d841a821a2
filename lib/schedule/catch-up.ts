import type { DueTimes } from './due-times';

/** Which of the due times that were missed are still made: the last, each in order, or none. */
export type CatchUp = 'latest' | 'all' | 'none';

/** A due time that is skipped, or with `through`, the first of a series. */
export interface Skip {
  readonly dueAt: number;
  readonly through?: number;
}

/** What is to become of the due times up to `through`. */
export interface Plan {
  readonly skipped: readonly Skip[];
  readonly owed: readonly number[];
  readonly through: number;
}

/** After a long absence, only this many of the last due times get a record each. */
const MAX_LISTED = 100;

/**
 * Plans the due times that are after `from` and not after `now`, of which there must be one. With
 * `all`, it plans only the first. A due time before `missedBefore` counts as missed.
 */
export function planDueTimes(
  dueTimes: DueTimes,
  catchUp: CatchUp,
  { from, now, missedBefore }: { from: number; now: number; missedBefore: number },
): Plan {
  const first = dueTimes.after(from);
  if (catchUp === 'all') return { skipped: [], owed: [first], through: first };
  const listed = dueTimes.lastBetween(from, now, MAX_LISTED + 1);
  const last = listed.at(-1) ?? first;
  const isOwed = catchUp === 'latest' || last >= missedBefore;
  const skipped = (isOwed ? listed.slice(0, -1) : listed).map((dueAt, index): Skip =>
    index === 0 && dueAt > first ? { dueAt: first, through: dueAt } : { dueAt },
  );
  return { skipped, owed: isOwed ? [last] : [], through: last };
}
