import type { Mode } from './mode';

/** A writer is usually this near, or else the readers ahead are fewer. */
const SHARED_READ_LIMIT = 32;

/** How many of the nearest entries ahead are enough to show that an entry must wait, as a rule. */
export function readLimitOf(mode: Mode): number {
  if (mode.is === 'semaphore') return mode.permits;
  return mode.is === 'shared' ? SHARED_READ_LIMIT : 1;
}

/**
 * The grant rule. Given the entries ahead of one with this mode, nearest first, returns those of
 * which one must leave before it can be granted. It is granted where there are none.
 */
export function blockersOf<T>(
  mode: Mode,
  ahead: readonly T[],
  modeOf: (entry: T) => Mode,
): readonly T[] {
  if (mode.is === 'exclusive') return ahead.slice(0, 1);

  // Callers can differ on a semaphore's permits, as during a deploy. The smallest number rules.
  let permits = mode.is === 'semaphore' ? mode.permits : Infinity;
  for (const [nearer, entry] of ahead.entries()) {
    const other = modeOf(entry);
    if (other.is !== mode.is) return [entry];
    if (other.is === 'semaphore') permits = Math.min(permits, other.permits);
    if (nearer + 1 >= permits) return ahead.slice(0, nearer + 1);
  }
  return [];
}
