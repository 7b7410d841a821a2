import { entryValueOf } from '../queue/entry-value';
import type { KeyValue } from '../store/store';
import type { Assignment } from './assign';

/** Entries of any other format are ignored, so their workers balance only among themselves. */
const FORMAT = 1;

/** The `value` of a worker's entry. */
export const WORKER_VALUE = JSON.stringify({ format: FORMAT });

/** The `value` of an assignment's entry. Each owner is stored as its place among the workers. */
export function encodeAssignment(assignment: Assignment): string {
  const workers = [...new Set(assignment)];
  const owners = assignment.map((worker) => workers.indexOf(worker));
  return JSON.stringify({ format: FORMAT, workers, owners });
}

function recordOf(entry: KeyValue): Partial<Record<string, unknown>> | undefined {
  try {
    const record = JSON.parse(entryValueOf(entry).value ?? '') as Record<string, unknown>;
    return record.format === FORMAT ? record : undefined;
  } catch {
    return undefined;
  }
}

/** The tokens of the workers that have these entries. */
export function workersIn(entries: readonly KeyValue[]): number[] {
  return entries.filter((entry) => recordOf(entry)).map(({ createRevision }) => createRevision);
}

/** The first of these entries that holds an assignment of `count` partitions. */
export function assignmentIn(
  entries: readonly KeyValue[],
  count: number,
): { token: number; assignment: Assignment } | undefined {
  for (const entry of entries) {
    const { workers, owners } = recordOf(entry) ?? {};
    if (!Array.isArray(workers) || !Array.isArray(owners) || owners.length !== count) continue;
    const assignment = owners.map((place) => Number(workers[Number(place)]));
    return { token: entry.createRevision, assignment };
  }
  return undefined;
}
