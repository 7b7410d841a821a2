import { quote } from '../errors';
import type { ClientContext } from '../locks/client-context';
import type { RecordChange } from '../locks/runs/run-records';
import type { RequestOptions } from '../requests/deadline';
import { runIdOf, type Timing } from './due-times';
import type { ClockVersion } from './shared-clock';
import { StoredValue } from './stored-value';

/** What the replicas of a schedule share. Times are on the shared clock. */
export interface ScheduleState extends Timing {
  /** Each due time up to this one is owed, has been dealt with, or is from before the schedule. */
  readonly plannedThrough: number;
  /** The version of the clock by which `plannedThrough` is given. */
  readonly clock: ClockVersion;
  /** The due times of the runs that are to be made, in that order. */
  readonly owed: readonly number[];
  /** Since when a replica with another timing has waited to hear from one that has this timing. */
  readonly disputedAt?: number | undefined;
}

export function storedStateOf(context: ClientContext, name: string): StoredValue<ScheduleState> {
  return new StoredValue(context, context.keys.internal('schedule', name));
}

/** Makes a run that has failed or was skipped owed again, with all its attempts and its checkpoint. */
export async function retryRun(
  context: ClientContext,
  name: string,
  runId: string,
  options: RequestOptions,
): Promise<void> {
  const { runRecords } = context;
  const stored = storedStateOf(context, name);
  const refusal = (why: string) =>
    new RangeError(`Run ${quote(runId)} of ${quote(name)} cannot be retried: ${why}.`);
  const dueAt = Date.parse(runId);
  let version = await stored.read(options);
  if (!version.value)
    throw refusal('there is no such schedule. To repeat a runOnce, call it again');
  if (Number.isNaN(dueAt)) throw refusal('its id is not a due time');

  const keys = runRecords.keysOf([name], runIdOf(dueAt));
  const reopen: RecordChange = (record) =>
    record && ['failed', 'skipped', 'retrying'].includes(record.state)
      ? { ...record, state: 'retrying', attempts: 0, retryAt: undefined, skippedThrough: undefined }
      : undefined;
  const known = await runRecords.read(keys, options);
  const { status } = await runRecords.update(keys, known, reopen, { ...options, keepMs: Infinity });
  if (known.succeeded) throw refusal('it has succeeded');
  if (!known.attempt) throw refusal('it is not on record');
  if (status.attempt?.state !== 'retrying') return; // An attempt is under way already.

  // It is written even where the run is still owed, which stops a replica that has seen the failure
  // from taking the run off the list.
  for (; version.value; version = await stored.read(options)) {
    const owed = [...new Set([...version.value.owed, dueAt])];
    if (await stored.replace(version, { ...version.value, owed }, options)) return;
  }
}
