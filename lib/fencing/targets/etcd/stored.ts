import { quote } from '../../../errors';
import type { Compare, KeyValue, Put } from '../../../store/store';
import { parseFence } from '../../damage';

/** A fence key, or the key of the floor, as it was last seen. One that is absent has revision 0. */
export interface StoredFence {
  readonly key: string;
  readonly revision: number;
  readonly token: number;
  /** The ids of its latest changes, oldest first. */
  readonly changes: readonly string[];
}

export function parseStored(key: string, row: KeyValue | undefined): StoredFence {
  if (!row) return { key, revision: 0, token: 0, changes: [] };
  const { token, changes } = parseFence<Pick<StoredFence, 'token' | 'changes'>>(
    row.value,
    quote(key),
    (fields) => Number.isSafeInteger(fields.token) && Array.isArray(fields.changes),
  );
  return { key, revision: row.modRevision, token, changes };
}

export function putOf({ key, token, changes }: Omit<StoredFence, 'revision'>): Put {
  return { op: 'put', key, value: JSON.stringify({ format: 1, token, changes }) };
}

export function unchanged({ key, revision }: StoredFence): Compare {
  return { key, revision: 'mod', is: '=', value: revision };
}
