import { checkNumber, checkOptions, checkText } from '../arguments';
import { DAY_MS } from '../clock';
import type { ClientContext } from '../locks/client-context';
import { configOf, LEASE_OPTIONS, type LeaseOptions, type LockConfig } from '../locks/config';
import type { EventSource } from '../locks/events';
import { checkKeepMs } from '../locks/runs/run-once';
import type { CatchUp } from './catch-up';
import { DueTimes } from './due-times';

/** When a schedule's runs are due, and what becomes of those that are missed or fail. */
export interface ScheduleOptions extends LeaseOptions {
  /** A cron expression of five fields, such as `0 2 * * *`, or of six with the seconds first. */
  cron: string;
  /** The IANA zone in which `cron` is read. Defaults to `UTC`. */
  timeZone?: string | undefined;
  /** Which of the due times that were missed are still made. Defaults to `latest`. */
  catchUp?: CatchUp | undefined;
  /** How many attempts a run has, across all replicas, or `Infinity`. Defaults to 3. */
  attempts?: number | undefined;
  /** The wait after an attempt that failed, across all replicas: up to a day. Defaults to 10,000. */
  backoffMs?: number | undefined;
  /**
   * How long the record of a run is kept once it is over, at least: from 1,000 to ten years, or
   * `Infinity`. Defaults to 30 days.
   */
  keepMs?: number | undefined;
}

/** @internal */
export interface ScheduleConfig extends LockConfig<string> {
  readonly dueTimes: DueTimes;
  readonly catchUp: CatchUp;
  readonly attempts: number;
  readonly backoffMs: number;
  readonly keepMs: number;
}

const OPTIONS = ['cron', 'timeZone', 'catchUp', 'attempts', 'backoffMs', 'keepMs'];
const CATCH_UPS: readonly unknown[] = ['latest', 'all', 'none'];

/** @internal Checks a schedule's name and options. */
export function scheduleConfigOf(
  emitter: EventSource,
  context: ClientContext,
  name: string,
  options: ScheduleOptions,
): ScheduleConfig {
  checkOptions('Schedule', options, [...OPTIONS, ...LEASE_OPTIONS]);
  const { cron, timeZone = 'UTC', catchUp = 'latest', attempts = 3, backoffMs = 10_000 } = options;
  if (!CATCH_UPS.includes(catchUp)) {
    throw new RangeError("catchUp must be 'latest', 'all' or 'none'.");
  }
  return {
    ...configOf(emitter, context, checkText('name', name), options),
    dueTimes: new DueTimes({ cron, timeZone }),
    catchUp,
    attempts: checkNumber('attempts', attempts, { min: 1, integer: attempts !== Infinity }),
    backoffMs: checkNumber('backoffMs', backoffMs, { min: 0, max: DAY_MS }),
    keepMs: checkKeepMs(options.keepMs),
  };
}
