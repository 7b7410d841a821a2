// Reads and raises the rows of the table of fences.
import { FencedError } from '../../../errors';
import { fenceGone, fenceUnreadable } from '../../damage';
import { TargetRefusedError } from '../../errors';
import type { Fence } from '../../target';
import type { Run } from './database';
import { columnsOf, type Evicted } from './dialects/dialect';
import { kindOf } from './errors';
import { type FenceTable, ownTransaction } from './own-transaction';

/** How the stored fences stand to a token that none of them refuses. */
export type Standing = 'raised' | 'missing' | 'lower';

export const placeOf = ({ table }: FenceTable): string => `table ${table.join('.')}`;

/** Throws `FencedError` where a fence or the floor is above the token. */
export function standingOf(table: FenceTable, fence: Fence, rows: readonly unknown[]): Standing {
  // Pools and ORMs differ in how they type a BIGINT.
  const stored = rows.map((row) => {
    const [token = 0, format, isFloor] = columnsOf(row).map(Number);
    if (format !== 1) throw fenceUnreadable(placeOf(table));
    return { token, isFloor };
  });
  const highest = Math.max(...stored.map(({ token }) => token));
  if (highest > fence.token) throw new FencedError(fence.token, highest);
  const fences = stored.filter(({ isFloor }) => !isFloor);
  if (fences.length !== fence.names.length) return 'missing';
  return fences.every(({ token }) => token === fence.token) ? 'raised' : 'lower';
}

/** A fence that has been raised. */
export interface RaisedFence extends Fence {
  /** Whether any successor is known to be allowed to end the writes under it. */
  readonly isEvictable: boolean;
}

/**
 * Waits for older holders' writes. Where its role may, it ends those that have been silent for
 * `idleTimeoutMs`, and all of them once it has waited as long.
 */
export async function raise(
  table: FenceTable,
  fence: Fence,
  signal: AbortSignal,
): Promise<RaisedFence> {
  const { dialect } = table;
  const evictAt = performance.now() + table.idleTimeoutMs;
  for (let evicting: Evicted | undefined = 'silent'; ;) {
    const work = async (run: Run) => {
      const evictions = evicting ? await dialect.evictions(fence, evicting, run) : [];
      const rows = await run([...evictions, ...dialect.raise(fence)]);
      if (standingOf(table, fence, rows) !== 'raised') throw fenceGone(placeOf(table));
      return { ...fence, isEvictable: Number(columnsOf(rows[0])[3]) === 1 };
    };
    try {
      return await ownTransaction(table, signal, work, { alone: dialect.raisesAlone });
    } catch (error) {
      const kind = kindOf(error);
      if (kind !== 'blocked' && !(kind === 'denied' && evicting)) throw error;
      evicting = kind === 'blocked' && performance.now() >= evictAt ? 'all' : undefined;
    }
  }
}

/** Runs `step`, and where the table is missing, creates it and runs `step` again. */
export async function withTable<T>(
  table: FenceTable,
  signal: AbortSignal,
  step: () => Promise<T>,
): Promise<T> {
  try {
    return await step();
  } catch (error) {
    if (kindOf(error) !== 'no-table') throw error;
    const { create, ddl } = table.dialect;
    await ownTransaction(table, signal, (run) => run(create)).catch((cause: unknown) => {
      signal.throwIfAborted();
      throw new TargetRefusedError(
        `The table of fences is missing and could not be created. Have its owner run: ${ddl}`,
        { cause },
      );
    });
    return step();
  }
}
