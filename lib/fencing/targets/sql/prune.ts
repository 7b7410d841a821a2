import type { Call } from '../../target';
import { columnsOf } from './dialects/dialect';
import { type FenceTable, ownTransaction } from './own-transaction';

/** From 1,000 names on, MariaDB turns an `IN` into a join, which may lock the whole table. */
const PAGE_ROWS = 500;

const hexIn = (rows: readonly unknown[]) => rows.map((row) => String(columnsOf(row)[0]));

/**
 * Removes the fences below `floor`, which the table must have stored already. Each page is a short
 * transaction that locks only what it removes, and passes over any fence that is in use.
 */
export async function removeBelow(table: FenceTable, floor: number, call: Call): Promise<number> {
  const { dialect } = table;
  const select = `SELECT ${dialect.nameInHex} AS hex FROM ${dialect.table}`;
  const among = (names: string[]) =>
    `WHERE name IN (${names.map((hex) => dialect.bytes(hex)).join(', ')})`;

  const removePage = (after: string) =>
    ownTransaction(table, call.signal, async (run) => {
      const page = hexIn(
        await run([
          `${select} WHERE name > ${dialect.bytes(after)} AND token < ${floor} ` +
            `ORDER BY name LIMIT ${PAGE_ROWS}`,
        ]),
      );
      if (page.length === 0) return { page, removed: 0 };
      const locked = hexIn(
        await run([`${select} ${among(page)} AND token < ${floor} FOR UPDATE SKIP LOCKED`]),
      );
      if (locked.length > 0) await run([dialect.remove(locked)]);
      return { page, removed: locked.length };
    });

  let total = 0;
  // The floor's own row has the empty name, so the first page starts after it.
  for (let after: string | undefined = ''; after !== undefined;) {
    const { page, removed } = await removePage(after);
    total += removed;
    after = page[PAGE_ROWS - 1];
    call.progress();
  }
  return total;
}
