import { untilAborted } from '../../../abort';
import { checkType } from '../../../arguments';
import { FencedError, WriteUnknownError } from '../../../errors';
import { fenceGone } from '../../damage';
import { TargetTimeoutError } from '../../errors';
import type { Call, Fence } from '../../target';
import type { Database, SqlTarget } from './database';
import { mysqlDialect } from './dialects/mysql';
import { postgresDialect } from './dialects/postgres';
import { retryConflicts } from './errors';
import { placeOf, raise, type RaisedFence, standingOf, withTable } from './fences';
import { type FenceTable, ownTransaction } from './own-transaction';
import { removeBelow } from './prune';
import { settingsOf, type SqlTargetOptions } from './settings';
import { WriteTransaction } from './write-transaction';

const DIALECTS = { postgres: postgresDialect, mysql: mysqlDialect };

/** Rolls back a check that refused no token but did not find the write's own. Callers never see it. */
class FenceNotRaised extends Error {
  constructor(readonly standing: 'missing' | 'lower') {
    super(`The fence is ${standing}.`);
  }
}

/** A holder that lost its connection has usually been replaced, which is what it most needs to know. */
async function explainDisconnect(
  table: FenceTable,
  fence: Fence,
  call: Call,
  { cause, afterMs }: { cause: unknown; afterMs: number },
): Promise<unknown> {
  if (afterMs < table.idleTimeoutMs || cause instanceof WriteUnknownError) return cause;
  const now = await ownTransaction(table, call.signal, async (run) =>
    standingOf(table, fence, await run([table.dialect.check(fence)])),
  ).catch((error: unknown) => error);
  if (now instanceof FencedError) return new FencedError(now.token, now.highest, { cause });
  return new TargetTimeoutError(
    'The connection of a fenced write was closed, and nothing was written. The database may ' +
      `do that once it has heard nothing for idleTimeoutMs (${table.idleTimeoutMs}), as when the ` +
      'process is frozen or its event loop is blocked, and so may a later holder that has waited ' +
      'as long. Raise idleTimeoutMs if such pauses are normal here.',
    { cause },
  );
}

/** Tries again after a conflict, but never runs a callback twice. */
function transact<Tx>(
  table: FenceTable<Tx>,
  fence: RaisedFence,
  callback: (tx: Tx) => unknown,
  call: Call,
): Promise<unknown> {
  const accept = (rows: readonly unknown[]) => {
    const standing = standingOf(table, fence, rows);
    if (standing !== 'raised') throw new FenceNotRaised(standing);
  };
  let latest: WriteTransaction<Tx>;
  const attempt = () => {
    latest = new WriteTransaction(table, { fence, accept, callback }, call);
    return latest.run();
  };
  return retryConflicts(attempt, () => latest.stage === 'checking').catch(
    async (cause: unknown) => {
      const afterMs = latest.disconnectedAfterMs;
      if (afterMs === undefined || call.signal.aborted) throw cause;
      throw await explainDisconnect(table, fence, call, { cause, afterMs });
    },
  );
}

async function write<Tx>(
  table: FenceTable<Tx>,
  fence: RaisedFence,
  callback: (tx: Tx) => unknown,
  call: Call,
): Promise<unknown> {
  checkType('The write of a SQL target', callback, 'function');
  for (;;) {
    try {
      return await transact(table, fence, callback, call);
    } catch (error) {
      if (!(error instanceof FenceNotRaised)) throw error;
      if (error.standing === 'missing') break;
      // The database was restored, or has failed over.
      await raise(table, fence, call.signal);
    }
  }
  // Where the fence was pruned, the floor refuses the token.
  standingOf(
    table,
    fence,
    await ownTransaction(table, call.signal, (run) => run([table.dialect.floor])),
  );
  throw fenceGone(placeOf(table));
}

/**
 * The target that keeps its fences in a table of `database`.
 *
 * @param what - The name of the public function, for messages.
 */
export function sqlTarget<Tx>(
  what: string,
  database: Database<Tx>,
  options: SqlTargetOptions,
): SqlTarget<Tx> {
  const settings = settingsOf(what, options);
  const findTable = async (signal: AbortSignal): Promise<FenceTable<Tx>> => ({
    ...settings,
    database,
    dialect: DIALECTS[await untilAborted(database.engine(), signal)](settings),
  });
  return {
    async open(fence, { signal }) {
      const table = await findTable(signal);
      const raised = await withTable(table, signal, () => raise(table, fence, signal));
      return (callback, call) => write(table, raised, callback, call);
    },
    async prune(floor, call) {
      const table = await findTable(call.signal);
      await withTable(table, call.signal, () =>
        ownTransaction(table, call.signal, (run) => run([table.dialect.raiseFloor(floor)])),
      );
      return removeBelow(table, floor, call);
    },
  };
}
