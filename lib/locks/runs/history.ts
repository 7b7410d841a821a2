import { under } from '../../queue/keys';
import type { RequestOptions } from '../../requests/deadline';
import type { KeyValue, Read } from '../../store/store';
import type { ClientContext } from '../client-context';
import { attemptRecordOf, successRecordOf, type AttemptRecord } from './record-formats';
import { readsOf } from './run-records';

/**
 * - `running`: an attempt is under way.
 * - `succeeded`: it will not be made again.
 * - `failed`: its last attempt failed. A schedule makes no further one.
 * - `retrying`: an attempt failed, and its schedule will make another.
 * - `interrupted`: its signal aborted, or its client closed. That attempt does not count.
 * - `lost`: its holder crashed or lost the lock, and left no word of how the attempt ended.
 * - `skipped`: its time was missed, and its schedule's `catchUp` passed over it.
 */
export type RunState =
  'running' | 'succeeded' | 'failed' | 'retrying' | 'interrupted' | 'lost' | 'skipped';

/** A run and its last attempt. What is not on record is null. Times are by the holder's clock. */
export interface RunInfo {
  readonly id: string;
  readonly state: RunState;
  readonly holder: string | null;
  readonly token: number | null;
  /** Null for a run that release 0.1 recorded. */
  readonly attempts: number | null;
  readonly startedAt: Date | null;
  readonly endedAt: Date | null;
  /** Of the last attempt that failed, even where a later one succeeded. */
  readonly error: string | null;
  /** Where this stands for a long series of skipped runs, the id of the last. */
  readonly skippedThrough: string | null;
}

/** etcd sorts all the records of a name for each page, whatever its limit, so pages are large. */
const PAGE_RECORDS = 1000;

const dateOf = (ms: number | undefined) => (ms === undefined ? null : new Date(ms));

function infoOf(id: string, state: RunState, record: Partial<AttemptRecord>): RunInfo {
  return {
    id,
    state,
    holder: record.holder ?? null,
    token: record.token ?? null,
    attempts: record.attempts ?? null,
    startedAt: dateOf(record.startedAt),
    endedAt: dateOf(record.endedAt),
    error: record.error ?? null,
    skippedThrough: record.skippedThrough ?? null,
  };
}

function successOf(id: string, row: KeyValue): RunInfo {
  const record = successRecordOf(row);
  return infoOf(id, 'succeeded', { ...record, endedAt: record.completedAt });
}

/** The records under `prefix` with their run ids, newest first. No two were created at one revision. */
async function* recordsUnder(
  { queues }: ClientContext,
  prefix: string,
  options: RequestOptions,
): AsyncGenerator<{ id: string; row: KeyValue }, undefined> {
  const read = { op: 'read', ...under(prefix), order: 'newest', limit: PAGE_RECORDS } as const;
  for (let maxCreateRevision: number | undefined; ;) {
    const [kvs = []] = (await queues.batcher.query([{ ...read, maxCreateRevision }], options))
      .found;
    for (const row of kvs) {
      const escaped = row.key.slice(prefix.length);
      // A key with more parts belongs to a lock with more names.
      if (!escaped.includes('/')) yield { id: escaped.replace(/%2[5F]/g, decodeURIComponent), row };
    }
    const last = kvs[PAGE_RECORDS - 1];
    if (!last) return;
    maxCreateRevision = last.createRevision - 1;
  }
}

/** Reads a run that seems to be under way again, at one revision with its holder's entries. */
async function checkRunning(
  { queues, keys, runRecords }: ClientContext,
  names: readonly string[],
  id: string,
  options: RequestOptions,
): Promise<RunInfo | undefined> {
  const fronts = names.map((name): Read => ({
    op: 'read',
    ...keys.queue(name),
    order: 'oldest',
    limit: 1,
  }));
  const reads = [...readsOf(runRecords.keysOf(names, id)), ...fronts];
  const { found } = await queues.batcher.query(reads, options);
  const [success, attempt, ...holders] = found.map((kvs) => kvs[0]);
  if (success) return successOf(id, success);
  const record = attemptRecordOf(attempt);
  if (!record) return undefined;
  const held = holders.every((entry) => entry?.createRevision === record.token);
  return infoOf(id, record.state === 'running' && !held ? 'lost' : record.state, record);
}

/** @internal Merges the records of success with those of attempts, newest first. */
export async function* listRuns(
  context: ClientContext,
  names: readonly string[],
  options: RequestOptions,
): AsyncGenerator<RunInfo, void, undefined> {
  const prefixes = context.runRecords.keysOf(names, '');
  const attempts = recordsUnder(context, prefixes.attempt, options);
  const successes = recordsUnder(context, prefixes.success, options);
  // Attempts are read first, so that a run that succeeds between the two reads is not missed.
  let attempt = (await attempts.next()).value;
  let success = (await successes.next()).value;
  /** Release 0.1 leaves the record of an earlier attempt in place when it succeeds. */
  const succeeded = new Set<string>();
  while (attempt ?? success) {
    if (success && success.row.createRevision > (attempt?.row.createRevision ?? 0)) {
      succeeded.add(success.id);
      yield successOf(success.id, success.row);
      success = (await successes.next()).value;
    } else if (attempt) {
      const { id, row } = attempt;
      const record = succeeded.has(id) ? undefined : attemptRecordOf(row);
      const info =
        record?.state === 'running'
          ? await checkRunning(context, names, id, options)
          : record && infoOf(id, record.state, record);
      if (info) yield info;
      attempt = (await attempts.next()).value;
    }
  }
}
