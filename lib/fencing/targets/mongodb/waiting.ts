import { setTimeout as sleep } from 'node:timers/promises';
import type { Binary, Db } from 'mongodb';
import { ranOutOfTime } from './failures';

/** How long a successor waits for an older holder's transaction before it ends that. */
export const EVICT_AFTER_MS = 1000;

/** In the drivers that honour a client's `timeoutMS`, that would replace `maxTimeMS`. */
interface Limit {
  readonly maxTimeMS: number;
  readonly timeoutMS: 0;
}

interface Waiting {
  readonly signal: AbortSignal;
  /** The limit of the first attempt. It doubles, in case the server is only slow. */
  readonly firstMs: number;
  readonly onBlocked?: () => Promise<unknown>;
}

/** Spreads out writers that have got in each other's way. */
export const backOff = (maxMs: number) => sleep(Math.random() * Math.min(maxMs, 100));

/**
 * Repeats a write until no transaction has its document. One that waited in the server instead would
 * keep a connection that the transaction may need in order to end.
 */
export async function whenUnblocked<T>(
  write: (limit: Limit) => Promise<T>,
  { signal, firstMs, onBlocked }: Waiting,
): Promise<T> {
  for (let maxTimeMS = firstMs; ; maxTimeMS *= 2) {
    signal.throwIfAborted();
    try {
      return await write({ maxTimeMS, timeoutMS: 0 });
    } catch (error) {
      if (!ranOutOfTime(error)) throw error;
    }
    await (onBlocked ? onBlocked() : backOff(maxTimeMS));
  }
}

/**
 * Ends a session's transaction, if that has been open for long. A younger one may be other work of the
 * application, since the driver uses its sessions again.
 */
export async function evict(db: Db, session: Binary): Promise<void> {
  const admin = db.client.db('admin', { readPreference: 'primary' });
  const old = { $gte: (EVICT_AFTER_MS / 2) * 1000 };
  const stages = [
    { $currentOp: { idleSessions: true } },
    { $match: { 'lsid.id': session, 'transaction.timeOpenMicros': old } },
  ];
  const found = await admin.aggregate(stages, { readConcern: { level: 'local' } }).toArray();
  if (found.length > 0) await admin.command({ killSessions: [{ id: session }] });
}
