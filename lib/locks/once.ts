import { checkNumber, checkText, checkType } from '../arguments';
import { DAY_MS } from '../clock';
import { LockLostError, quote, WriteUnknownError } from '../errors';
import { checkWaitOptions, WAIT_OPTIONS, type WaitOptions } from './acquire';
import type { LockHold } from './lock-hold';
import type { Records } from './once-records';

/** How long `once` waits for the lock, and how long it remembers the run. */
export interface OnceOptions extends WaitOptions {
  /**
   * How long the record of a completed run is kept, at least: from 1,000 to ten years, or
   * `Infinity`. Defaults to 30 days.
   */
  keepMs?: number | undefined;
}

/** `ran` is false where an earlier run with the same id was recorded as complete. */
export type OnceResult<T> = { readonly ran: true; readonly value: T } | { readonly ran: false };

/** Waiting for etcd is not a stall of the caller's work. */
const UNGATED = { timeoutMs: Infinity };

/** Resolves to whether the run is now on record. Where it is not, the hold is lost. */
async function record(
  records: Records,
  hold: LockHold,
  runId: string,
  keepMs: number,
): Promise<boolean> {
  const added = await records.add(hold, runId, keepMs).catch((cause: unknown) => {
    const run = `run ${quote(runId)} of lock ${quote(hold.name)}`;
    const detail = `the record of ${run}, whose work is complete but may be run again`;
    throw new WriteUnknownError(detail, { cause });
  });
  if (!added) hold.refuse('revoked');
  return added;
}

/** @internal Runs a job through `withLock`, unless it is on record, and records it before the release. */
export async function runOnce(
  records: Records,
  { runId, fn, options }: { runId: string; fn: (hold: LockHold) => unknown; options: OnceOptions },
  withLock: (work: (hold: LockHold) => Promise<unknown>, wait: WaitOptions) => Promise<unknown>,
): Promise<OnceResult<unknown>> {
  checkText('runId', runId);
  checkType('The callback of once', fn, 'function');
  checkWaitOptions('once', options, [...WAIT_OPTIONS, 'keepMs']);
  const { keepMs = 30 * DAY_MS, ...wait } = options;
  if (keepMs !== Infinity) checkNumber('keepMs', keepMs, { min: 1000, max: 3653 * DAY_MS });

  /** What the record says, which stands whatever becomes of the hold afterwards. */
  let onRecord: Promise<OnceResult<unknown> | undefined> | undefined;
  const work = async (hold: LockHold) => {
    if (await hold.waitFor(records.has(hold, runId), UNGATED)) {
      onRecord = Promise.resolve({ ran: false });
      return undefined;
    }
    const value = await fn(hold);
    if (hold.aborted) return value;
    if (!hold.held) throw new LockLostError(hold.name, 'released', { completed: true, value });
    onRecord = record(records, hold, runId, keepMs).then((added) =>
      added ? { ran: true, value } : undefined,
    );
    await hold.waitFor(onRecord, UNGATED).catch(() => undefined);
    return value;
  };

  const [ending] = await Promise.allSettled([withLock(work, wait)]);
  const result = await onRecord;
  if (result) return result;
  if (ending.status === 'rejected') throw ending.reason;
  return { ran: true, value: ending.value };
}
