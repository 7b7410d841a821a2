import { createHash } from 'node:crypto';
import { parseFence } from '../damage';
import type { Fate } from '../write-once';

/**
 * The fence of a store that holds one value, kept with that value. Its JSON is a stored format:
 * every later release reads format 1.
 */
export interface FenceRecord {
  readonly format: 1;
  /** The names that own the value, each as `headerSafeName` gives it. */
  readonly lock: readonly string[];
  readonly token: number;
  /** The last write of each recent writer, newest first. */
  readonly writes: readonly (readonly [id: string, serial: number])[];
  /** The fence made the object, and nothing has been written to it yet. */
  readonly vacant?: true;
}

/** Keeps a fence record under 3 kB, of the 8 kB of metadata that Azure and Google allow. */
const WRITES_KEPT = 32;

/** A name as it is, or its digest where it is too long or too odd to travel in an HTTP header. */
export function headerSafeName(name: string): string {
  if (/^[\w./:-]{1,40}$/.test(name)) return name;
  return `#${createHash('sha256').update(name).digest('hex').slice(0, 32)}`;
}

/** How many writes the value has had. */
function serialOf(fence: FenceRecord): number {
  return fence.writes[0]?.[1] ?? 0;
}

/** Whether another raise or write has come between two records. */
export function hasChanged(before: FenceRecord | undefined, now: FenceRecord | undefined): boolean {
  if (!before || !now) return before !== now;
  const narrowed = now.lock.length < before.lock.length;
  return narrowed || now.token > before.token || serialOf(now) > serialOf(before);
}

/**
 * The fence record that follows `fence` at write `id`. It drops the writer's `previous` write, whose
 * outcome is known, so that one busy writer does not crowd out what others may need to look up.
 */
export function afterWrite(
  fence: FenceRecord,
  id: string,
  previous: string | undefined,
): FenceRecord {
  const others = fence.writes.filter(([other]) => other !== previous).slice(0, WRITES_KEPT - 1);
  const writes = [[id, serialOf(fence) + 1] as const, ...others];
  return { format: 1, lock: fence.lock, token: fence.token, writes };
}

/**
 * What became of write `id`, which was sent to follow `base`, as far as the later record `now`
 * shows.
 */
export function fateOf(id: string, base: FenceRecord, now: FenceRecord): Fate {
  if (now.writes.some(([other]) => other === id)) return 'applied';
  const oldestKept = now.writes[WRITES_KEPT - 1]?.[1] ?? 0;
  if (oldestKept > serialOf(base) + 1) return 'forgotten';
  return hasChanged(base, now) ? 'superseded' : 'pending';
}

export function parseFenceRecord(text: string | undefined, where: string): FenceRecord | undefined {
  if (text === undefined) return undefined;
  return parseFence<FenceRecord>(
    text,
    where,
    ({ lock, token, writes }) =>
      Array.isArray(lock) &&
      Number.isSafeInteger(token) &&
      Array.isArray(writes) &&
      writes.every((entry) => Array.isArray(entry) && Number.isSafeInteger(entry[1])),
  );
}
