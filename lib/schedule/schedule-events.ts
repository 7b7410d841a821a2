import { outsideCallers } from '../async-context';
import { quote } from '../errors';
import { callListeners, type EventSource, type LockEvents } from '../locks/events';

/** An attempt that failed. One replica tells of it. */
export interface RunFailure {
  name: string;
  id: string;
  dueAt: Date;
  attempt: number;
  /** What the job threw, the loss of its hold, or an `Error` that stands for a crash. */
  error: unknown;
}

/** The listener of each event of a schedule: those of its lock, and three of its own. */
export type ScheduleEvents = LockEvents & {
  /** An attempt has failed, whether or not it was the last. */
  attemptFailed: (event: RunFailure) => void;
  /** A run has used its attempts. Without a listener, this is a process warning. */
  runFailed: (event: RunFailure) => void;
  /**
   * This replica's clock has stopped agreeing with the shared one, which it follows instead. Without
   * a listener, this is a process warning.
   */
  clockSkew: (event: { name: string; aheadMs: number }) => void;
};

/** @internal */
export const SCHEDULE_EVENTS = ['attemptFailed', 'runFailed', 'clockSkew'] as const;

function emitOrWarn(emitter: EventSource, event: string, payload: object, warning: string): void {
  if (emitter.listenerCount(event as never) === 0) process.emitWarning(warning, 'ScheduleWarning');
  else outsideCallers(callListeners, emitter, event, payload);
}

/** @internal `lastError` is given where the run has no attempt left. */
export function announceFailure(
  emitter: EventSource,
  failure: RunFailure,
  lastError: string | undefined,
): void {
  outsideCallers(callListeners, emitter, 'attemptFailed', failure);
  if (lastError === undefined) return;
  const run = `Run ${failure.id} of schedule ${quote(failure.name)}`;
  emitOrWarn(emitter, 'runFailed', failure, `${run} has used its attempts: ${quote(lastError)}`);
}

/** @internal */
export function announceSkew(emitter: EventSource, name: string, aheadMs: number): void {
  const skew = `${Math.round(Math.abs(aheadMs) / 1000)} s ${aheadMs > 0 ? 'ahead of' : 'behind'}`;
  const warning =
    `This machine's clock is ${skew} the shared clock, which schedule ${quote(name)} follows ` +
    'instead ("Clocks" in docs/schedules.md).';
  emitOrWarn(emitter, 'clockSkew', { name, aheadMs }, warning);
}
