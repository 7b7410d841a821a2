import type { KeyValue } from '../../store/store';

/** What both records say of the last attempt. Times are by its holder's clock. */
interface AttemptDetails {
  /** The number of the attempt. */
  readonly attempts: number;
  readonly holder?: string | undefined;
  readonly token?: number | undefined;
  readonly startedAt?: number | undefined;
  /** Of the last attempt that failed. */
  readonly error?: string | undefined;
}

/** The record of a run that has succeeded. Release 0.1 writes `holder`, `token` and `completedAt`. */
export interface SuccessRecord extends Partial<AttemptDetails> {
  readonly completedAt?: number;
}

const STATES = ['running', 'interrupted', 'retrying', 'failed', 'skipped'] as const;

/** The record of a run that has not succeeded. */
export interface AttemptRecord extends AttemptDetails {
  readonly state: (typeof STATES)[number];
  readonly endedAt?: number | undefined;
  readonly checkpoint?: unknown;
  /** When a scheduled run may be tried again, on the schedules' shared clock. */
  readonly retryAt?: number | undefined;
  /** Where one record stands for many skipped runs, the id of the last. */
  readonly skippedThrough?: string | undefined;
}

const FORMAT = 1;

/** The value to store for a record. */
export function serialize(record: object): string {
  return JSON.stringify({ format: FORMAT, ...record });
}

/** The fields of a stored record, or undefined for any value that `serialize` does not give. */
export function deserialize(row: KeyValue | undefined): object | undefined {
  try {
    const { format, ...fields } = JSON.parse(row?.value ?? '') as { format: unknown };
    return format === FORMAT ? fields : undefined;
  } catch {
    return undefined;
  }
}

export function successRecordOf(row: KeyValue): SuccessRecord {
  return deserialize(row) ?? {};
}

export function attemptRecordOf(row: KeyValue | undefined): AttemptRecord | undefined {
  const record = deserialize(row) as AttemptRecord | undefined;
  return record && STATES.includes(record.state) ? record : undefined;
}
