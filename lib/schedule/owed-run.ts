import { LockLostError } from '../errors';
import { acquireHold } from '../locks/acquire-hold';
import type { Hold } from '../locks/hold';
import type { LockHold } from '../locks/lock-hold';
import { runUnderHold } from '../locks/run-under-hold';
import { Attempt, type RunPolicy } from '../locks/runs/attempt';
import type { RunStatus } from '../locks/runs/run-records';
import { EXCLUSIVE } from '../queue/mode';
import { TOLERANCE_MS } from './clock-vote';
import { runIdOf } from './due-times';
import type { ScheduleConfig } from './schedule-config';
import { announceFailure } from './schedule-events';
import { storedStateOf } from './schedule-state';
import type { SharedTime } from './shared-clock';

/** One attempt at one due time of a schedule. */
export interface ScheduledRun<Checkpoint = unknown> {
  /** `dueAt` in ISO 8601 and UTC. It is the same on every replica and in every attempt. */
  readonly id: string;
  readonly dueAt: Date;
  /** From 1. An attempt that follows a clean shutdown has the same number as the one before. */
  readonly attempt: number;
  /** What an earlier attempt at this run saved last. */
  readonly checkpoint: Checkpoint | undefined;
  /**
   * Stores up to 16 KiB of JSON for later attempts, and counts as progress. Rejects with
   * `LockLostError` where the hold is lost. It is not atomic with a write to any other store.
   */
  readonly save: (checkpoint: Checkpoint) => Promise<void>;
}

/** @internal */
export type Job = (hold: Hold, run: ScheduledRun) => unknown;

const MAX_CHECKPOINT_BYTES = 16_384;

/** The value as the next attempt will get it, and safe from later changes by the caller. */
function toCheckpoint(value: unknown): unknown {
  const json = JSON.stringify(value) as string | undefined;
  if (json === undefined) {
    throw new TypeError(`A checkpoint must be a JSON value, not ${typeof value}.`);
  }
  const bytes = Buffer.byteLength(json);
  if (bytes > MAX_CHECKPOINT_BYTES) {
    throw new RangeError(
      `A checkpoint must be at most ${MAX_CHECKPOINT_BYTES} bytes of JSON, not ${bytes}.`,
    );
  }
  return JSON.parse(json);
}

/** @internal When an owed run may next be attempted, or undefined where it is over. */
export function nextAttemptAt(
  { backoffMs }: ScheduleConfig,
  { succeeded, attempt }: RunStatus,
  now: number,
): number | undefined {
  if (succeeded || attempt?.state === 'failed') return undefined;
  const retryAt = attempt?.retryAt ?? now;
  // A time further off was set before the shared clock was corrected, or with a longer backoff.
  return retryAt > now + backoffMs + 2 * TOLERANCE_MS ? now : retryAt;
}

function policyOf(config: ScheduleConfig, dueAt: number, time: SharedTime): RunPolicy {
  const { name, emitter, keepMs, backoffMs } = config;
  return {
    keepMs,
    // The count of attempts and the checkpoint must last for as long as the run is owed.
    keepUnfinishedMs: Infinity,
    afterFailure: (attempts) =>
      attempts < config.attempts
        ? { state: 'retrying', retryAt: time.now() + backoffMs, keepMs: Infinity }
        : { state: 'failed', keepMs },
    onFailure(record, error) {
      const run = { name, id: runIdOf(dueAt), dueAt: new Date(dueAt) };
      const lastError = record.state === 'failed' ? record.error : undefined;
      announceFailure(emitter, { ...run, attempt: record.attempts, error }, lastError);
    },
  };
}

async function attemptUnderHold(
  config: ScheduleConfig,
  hold: LockHold<string>,
  { dueAt, time, job }: OwedRun,
): Promise<void> {
  const id = runIdOf(dueAt);
  const attempt = new Attempt(config, hold, id, policyOf(config, dueAt, time));
  const status = await attempt.read();
  // The run may have ended during the wait for the lock, so long ago that its record has lapsed.
  const reading = storedStateOf(config.context, config.name).read({ signal: hold.signal });
  if ((await attempt.withoutStalling(reading)).value?.owed[0] !== dueAt) return;
  const now = time.now();
  if ((nextAttemptAt(config, status, now) ?? Infinity) > now) return;
  if (status.attempt?.state === 'running') return await attempt.recordCrash(status.attempt);

  const save = async (value: unknown) => attempt.save(toCheckpoint(value));
  let started = false;
  try {
    await attempt.make(({ attempts, checkpoint }) => {
      started = true;
      return job(hold.facade, { id, dueAt: new Date(dueAt), attempt: attempts, checkpoint, save });
    });
  } catch (error) {
    // An error of the job's own is on record, and has been announced.
    if (!(started as boolean)) throw error;
  }
  // Where etcd did not say, the next holder finds either a success or what looks like a crash.
  await attempt.recorded().catch(() => undefined);
}

/** @internal */
export interface OwedRun {
  readonly dueAt: number;
  readonly time: SharedTime;
  readonly job: Job;
}

/**
 * @internal Waits for the schedule's lock, and makes one attempt if the run is then still owed. Every
 * replica waits, so that one takes over as soon as the holder crashes.
 */
export async function attemptOwedRun(
  config: ScheduleConfig,
  run: OwedRun,
  signal: AbortSignal,
): Promise<void> {
  const hold = await acquireHold(config, EXCLUSIVE, { signal });
  try {
    await runUnderHold(config, hold, () => attemptUnderHold(config, hold, run));
  } catch (error) {
    if (!(error instanceof LockLostError)) throw error;
  }
}
