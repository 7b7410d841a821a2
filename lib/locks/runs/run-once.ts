import { checkNumber, checkText } from '../../arguments';
import { AsyncScopes } from '../../async-context';
import { DAY_MS } from '../../clock';
import { LockLostError, quote } from '../../errors';
import { checkWaitOptions, WAIT_OPTIONS, type WaitOptions } from '../call-options';
import type { LockConfig } from '../config';
import { announce } from '../events';
import type { LockHold } from '../lock-hold';
import { Attempt, type RunPolicy } from './attempt';
import type { RunKeys } from './run-records';

/** How long `runOnce` waits for the lock, and how long it remembers the run. */
export interface OnceOptions extends WaitOptions {
  /**
   * How long the record of a run is kept, at least: from 1,000 to ten years, or
   * `Infinity`. Defaults to 30 days.
   */
  keepMs?: number | undefined;
}

/** `ran` is false where an earlier run with the same id was recorded as complete. */
export type OnceResult<T> = { readonly ran: true; readonly value: T } | { readonly ran: false };

/** Calls that share a reentrant hold do not exclude each other, so those of one run take turns here. */
const lastCalls = new WeakMap<LockHold, Map<string, Promise<unknown>>>();

const turns = new AsyncScopes<{ readonly hold: LockHold; readonly recordKey: string }>();

function inTurn<T>(hold: LockHold, recordKey: string, work: () => Promise<T>): Promise<T> {
  if (turns.enclosing().some((turn) => turn.hold === hold && turn.recordKey === recordKey)) {
    throw new RangeError(
      `A runOnce of lock ${quote(hold.name)} is nested in another with the same run id, and would ` +
        'wait for it for ever. Give it an id of its own.',
    );
  }
  const turn = { hold, recordKey };
  const call = () => turns.run(turn, work).finally(() => turns.close(turn));
  const byKey = lastCalls.get(hold) ?? new Map<string, Promise<unknown>>();
  lastCalls.set(hold, byKey);
  const result = (byKey.get(recordKey)?.then(call, call) ?? call()).finally(() => {
    if (byKey.get(recordKey) === result) byKey.delete(recordKey);
  });
  byKey.set(recordKey, result);
  return result;
}

/** @internal */
export function checkKeepMs(keepMs: unknown = 30 * DAY_MS): number {
  if (keepMs === Infinity) return keepMs;
  return checkNumber('keepMs', keepMs, { min: 1000, max: 3653 * DAY_MS });
}

/**
 * Looks for a record of success without the lock, which the run of another id may hold for long.
 * Resolves to undefined where there is one, and otherwise to what is left of the caller's wait.
 */
async function waitLeftAfterLookup(
  config: LockConfig,
  run: RunKeys,
  { timeoutMs, signal }: WaitOptions,
): Promise<WaitOptions | undefined> {
  const { runRecords, queues } = config.context;
  const startedAt = queues.clock.now();
  const waitedMs = () => queues.clock.now() - startedAt;
  try {
    const lookup = { timeoutMs: timeoutMs === 0 ? undefined : timeoutMs, signal };
    if ((await runRecords.read(run, lookup)).succeeded) return undefined;
    return { timeoutMs: timeoutMs && Math.max(Math.ceil(timeoutMs - waitedMs()), 1), signal };
  } catch (error) {
    announce(config, 'failed', () => ({ name: config.name, error, waitedMs: waitedMs() }));
    throw error;
  }
}

/** @internal */
export interface OnceCall<T> {
  readonly runId: string;
  readonly fn: (hold: LockHold) => T;
  readonly options: OnceOptions;
  readonly reentrant: boolean;
}

/** @internal Runs a job through `withLock`, unless it is on record, and records it before the release. */
export async function runOnce<T>(
  config: LockConfig,
  { runId, fn, options, reentrant }: OnceCall<T>,
  withLock: (work: (hold: LockHold) => Promise<unknown>, wait: WaitOptions) => Promise<unknown>,
): Promise<OnceResult<Awaited<T>>> {
  checkText('runId', runId);
  checkWaitOptions('runOnce', options, [...WAIT_OPTIONS, 'keepMs']);
  const keepMs = checkKeepMs(options.keepMs);
  const policy: RunPolicy = {
    keepMs,
    keepUnfinishedMs: keepMs,
    afterFailure: () => ({ state: 'failed', keepMs }),
  };
  const run = config.context.runRecords.keysOf(config.names, runId);
  const wait = await waitLeftAfterLookup(config, run, options);
  if (!wait) return { ran: false };

  let attempt: Attempt | undefined;
  let result: OnceResult<Awaited<T>> | undefined;
  const work = async (hold: LockHold) => {
    attempt = new Attempt(config, hold, runId, policy);
    if ((await attempt.read()).succeeded) return void (result = { ran: false });
    return await attempt.make(async () => {
      const value = await fn(hold);
      result = { ran: true, value };
      return value;
    });
  };

  const [ending] = await Promise.allSettled([
    withLock(reentrant ? (hold) => inTurn(hold, run.success, () => work(hold)) : work, wait),
  ]);
  if (result && (!result.ran || (await attempt?.recorded()))) return result;
  throw ending.status === 'rejected' ? ending.reason : new LockLostError(config.name, 'released');
}
