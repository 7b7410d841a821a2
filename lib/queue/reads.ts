import type { KeyRange, KeyValue, Read } from '../store/store';

/** For each of a lock's queues, the entries that were read there. */
export type QueueView = readonly (readonly KeyValue[])[];

/** A queue's entries, newest first. */
export function readNewest(queue: KeyRange, limit?: number, maxCreateRevision?: number): Read {
  return { op: 'read', key: queue.key, end: queue.end, order: 'newest', limit, maxCreateRevision };
}

/** The entry at the front of a queue. */
export function readFront(queue: KeyRange): Read {
  return { op: 'read', key: queue.key, end: queue.end, order: 'oldest', limit: 1 };
}
