import type { Compare, KeyRange, KeyValue } from './store';

/** No key is in the range. */
export function absent({ key, end }: KeyRange): Compare {
  return { key, end, revision: 'create', is: '=', value: 0 };
}

/** The key exists, and was created at exactly this revision. */
export function createdAt(key: string, revision: number): Compare {
  return { key, end: undefined, revision: 'create', is: '=', value: revision };
}

/** The key is absent, or was created no later than this revision. */
export function createdNoLaterThan(key: string, revision: number): Compare {
  return { key, end: undefined, revision: 'create', is: '<', value: revision + 1 };
}

/** The key has not been written or deleted since it was read. */
export function unchanged({ key, modRevision }: KeyValue): Compare {
  return { key, end: undefined, revision: 'mod', is: '=', value: modRevision };
}
