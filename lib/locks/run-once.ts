import { checkNumber, checkText } from '../arguments';
import { DAY_MS } from '../clock';
import { LockLostError, quote, WriteUnknownError } from '../errors';
import { checkWaitOptions, WAIT_OPTIONS, type WaitOptions } from './call-options';
import type { LockConfig } from './config';
import type { LockHold } from './lock-hold';

/** How long `runOnce` waits for the lock, and how long it remembers the run. */
export interface OnceOptions extends WaitOptions {
  /**
   * How long the record of a completed run is kept, at least: from 1,000 to ten years, or
   * `Infinity`. Defaults to 30 days.
   */
  keepMs?: number | undefined;
}

/** `ran` is false where an earlier run with the same id was recorded as complete. */
export type OnceResult<T> = { readonly ran: true; readonly value: T } | { readonly ran: false };

/** Calls that share a reentrant hold do not exclude each other, so those of one run take turns here. */
const lastCalls = new WeakMap<LockHold, Map<string, Promise<unknown>>>();

function inTurn<T>(hold: LockHold, recordKey: string, call: () => Promise<T>): Promise<T> {
  const byKey = lastCalls.get(hold) ?? new Map<string, Promise<unknown>>();
  lastCalls.set(hold, byKey);
  const result = (byKey.get(recordKey)?.then(call, call) ?? call()).finally(() => {
    if (byKey.get(recordKey) === result) byKey.delete(recordKey);
  });
  byKey.set(recordKey, result);
  return result;
}

/** @internal Runs a job through `withLock`, unless it is on record, and records it before the release. */
export async function runOnce<T>(
  { name, names, context }: LockConfig,
  { runId, fn, options }: { runId: string; fn: (hold: LockHold) => T; options: OnceOptions },
  withLock: (work: (hold: LockHold) => Promise<unknown>, wait: WaitOptions) => Promise<unknown>,
): Promise<OnceResult<Awaited<T>>> {
  checkText('runId', runId);
  checkWaitOptions('runOnce', options, [...WAIT_OPTIONS, 'keepMs']);
  const { keepMs = 30 * DAY_MS, ...wait } = options;
  if (keepMs !== Infinity) checkNumber('keepMs', keepMs, { min: 1000, max: 3653 * DAY_MS });
  const { runRecords } = context;
  const key = runRecords.keyOf(names, runId);

  /** Resolves to whether the run is now on record. Where it is not, the hold is lost. */
  const record = async (hold: LockHold) => {
    const added = await runRecords.add(key, hold, keepMs).catch((cause: unknown) => {
      const run = `run ${quote(runId)} of lock ${quote(name)}`;
      const detail = `the record of ${run}, whose work is complete but may be run again`;
      throw new WriteUnknownError(detail, { cause });
    });
    if (!added) hold.lose('revoked');
    return added;
  };

  /** What the record says, which stands whatever becomes of the hold afterwards. */
  let onRecord: Promise<OnceResult<Awaited<T>> | undefined> | undefined;
  const work = async (hold: LockHold) => {
    // Waiting for etcd is not a stall of the caller's work, so these steps have no limit.
    if (await hold.waitFor(runRecords.has(key, hold.signal), Infinity)) {
      onRecord = Promise.resolve({ ran: false });
      return undefined;
    }
    const value = await fn(hold);
    if (!hold.checkHeld()) {
      if (hold.loss) return value;
      throw new LockLostError(hold.name, 'released', { completed: true, value });
    }
    // A job that returns after an abort may have stopped half way.
    hold.signal.throwIfAborted();
    onRecord = record(hold).then((added) => (added ? { ran: true, value } : undefined));
    await hold.waitFor(onRecord, Infinity).catch(() => undefined);
    return value;
  };

  const [ending] = await Promise.allSettled([
    withLock((hold) => inTurn(hold, key, () => work(hold)), wait),
  ]);
  const result = await onRecord;
  if (result) return result;
  throw ending.status === 'rejected' ? ending.reason : new LockLostError(name, 'released');
}
