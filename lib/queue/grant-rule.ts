import type { Mode } from './mode';

/** What the grant rule says of an entry in one queue. It is granted when nothing blocks it. */
export interface Ruling<T> {
  /** The entries of which one must leave before the ruling can change. */
  readonly blockers: readonly T[];
  /** The `permits` that the semaphore is in use with, where the entry names another number. */
  readonly otherPermits?: number;
}

function compatible(a: Mode, b: Mode): boolean {
  if (a.is === 'semaphore') return b.is === 'semaphore' && a.permits === b.permits;
  return a.is === 'shared' && b.is === 'shared';
}

/** A writer is usually this near, or else the readers ahead are fewer. */
const SHARED_READ_LIMIT = 32;

/** How many of the nearest entries ahead are usually enough to apply the rule. */
export function readLimitOf(mode: Mode): number {
  if (mode.is === 'semaphore') return mode.permits;
  return mode.is === 'shared' ? SHARED_READ_LIMIT : 1;
}

/** Whether a ruling from the nearest entries holds whatever lies beyond them. A wait does. */
export function isConclusive({ blockers, otherPermits }: Ruling<unknown>): boolean {
  return blockers.length > 0 && otherPermits === undefined;
}

/** Applies the grant rule to an entry of this mode, given the entries ahead of it, nearest first. */
export function applyGrantRule<T>(
  mode: Mode,
  ahead: readonly T[],
  modeOf: (entry: T) => Mode,
): Ruling<T> {
  if (mode.is === 'exclusive') return { blockers: ahead.slice(0, 1) };

  const rival = ahead.find((entry) => !compatible(mode, modeOf(entry)));
  if (rival === undefined) {
    const full = mode.is === 'semaphore' && ahead.length >= mode.permits;
    return { blockers: full ? ahead.slice(0, mode.permits) : [] };
  }
  // The oldest semaphore entry sets the number, so a caller with a wrong one fails alone.
  const oldest = ahead.map(modeOf).findLast((other) => other.is === 'semaphore');
  const disagrees = mode.is === 'semaphore' && oldest && oldest.permits !== mode.permits;
  return disagrees ? { blockers: [rival], otherPermits: oldest.permits } : { blockers: [rival] };
}
