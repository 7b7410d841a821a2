import { asNumber, asString, fieldsOf } from '../lease/stored-json';
import type { KeyValue } from '../store/store';
import { EXCLUSIVE, SHARED, type Mode } from './mode';

/** What is stored under an entry's key. */
export interface EntryValue {
  readonly holder: string;
  readonly mode: Mode;
  /** By the wall clock of its owner, in milliseconds since 1970. */
  readonly queuedAt: number | undefined;
  /** What a candidate in an election announces. */
  readonly value?: string | undefined;
  /** The TTL of its lease, only where the entry has a detached lease. */
  readonly seconds?: number | undefined;
  /** The Raft term in which that detached lease was granted. */
  readonly term?: number | undefined;
  /** A digest of the `Idempotency-Key` of the HTTP request that took it. */
  readonly request?: string | undefined;
}

export function encodeEntryValue(entry: EntryValue): string {
  const { holder, mode, queuedAt, value, seconds, term, request } = entry;
  const permits = mode.is === 'semaphore' ? mode.permits : undefined;
  // Most entries have only these three fields, and a template writes them in a third of the time.
  if (queuedAt !== undefined && (permits ?? value ?? seconds) === undefined) {
    return `{"holder":${JSON.stringify(holder)},"mode":"${mode.is}","queuedAt":${queuedAt}}`;
  }
  return JSON.stringify({
    holder,
    mode: mode.is,
    permits,
    queuedAt,
    value,
    seconds,
    term,
    request,
  });
}

/** An entry that cannot be read, such as one made by `etcdctl lock`, is exclusive. */
export function entryValueOf(stored: KeyValue): EntryValue {
  const fields = fieldsOf(stored.value);
  const { holder, permits, value } = fields;
  let mode = fields.mode === 'shared' ? SHARED : EXCLUSIVE;
  if (fields.mode === 'semaphore' && typeof permits === 'number')
    mode = { is: 'semaphore', permits };
  return {
    holder: typeof holder === 'string' ? holder : `lease ${BigInt(stored.lease).toString(16)}`,
    mode,
    queuedAt: asNumber(fields.queuedAt),
    value: asString(value),
    seconds: asNumber(fields.seconds),
    term: asNumber(fields.term),
    request: asString(fields.request),
  };
}
