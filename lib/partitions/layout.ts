import { createHash } from 'node:crypto';
import { checkNumber, checkText } from '../arguments';

export const MAX_PARTITIONS = 4096;
/** With a partition's name, the group's must fit the name of a lock. */
const MAX_GROUP_NAME_BYTES = 512;
const MAX_PARTITION_NAME_BYTES = 256;

/** A group's partitions, and the names of the locks that it uses. */
export interface Layout<Partition = number | string> {
  /** In an order that is the same for every worker that was given the same ones. */
  readonly partitions: readonly Partition[];
  /** Each worker has a shared hold on this lock. */
  readonly workersLock: string;
  /** The oldest worker has a shared hold on this lock, whose value is the assignment. */
  readonly assignmentLock: string;
}

export function lockNameOf(group: string, partition: number | string): string {
  return `${group}/${partition}`;
}

function numbered(count: unknown): { partitions: number[]; id: string } {
  const length = checkNumber('count', count, { min: 1, max: MAX_PARTITIONS, integer: true });
  return { partitions: Array.from({ length }, (_, index) => index), id: String(length) };
}

function named(names: unknown): { partitions: string[]; id: string } {
  if (!Array.isArray(names)) throw new TypeError('names must be an array of strings.');
  const check = (name: unknown) => checkText("A partition's name", name, MAX_PARTITION_NAME_BYTES);
  const partitions = [...new Set(Array.from(names, check))].sort();
  checkNumber('The number of names', partitions.length, { min: 1, max: MAX_PARTITIONS });
  const digest = createHash('sha256').update(JSON.stringify(partitions)).digest('hex');
  return { partitions, id: digest.slice(0, 16) };
}

/**
 * Checks a group's name and partitions. Workers that were given other partitions get other locks for
 * their membership and their assignment, and meet these workers only at the partitions' own locks.
 */
export function layoutOf(group: string, given: { count?: unknown; names?: unknown }): Layout {
  checkText('name', group, MAX_GROUP_NAME_BYTES);
  const { count, names } = given;
  if ((count === undefined) === (names === undefined)) {
    throw new TypeError('Partitions takes either count or names, as in { count: 64 }.');
  }
  const { partitions, id } = names === undefined ? numbered(count) : named(names);
  return {
    partitions,
    workersLock: `${group}:workers:${id}`,
    assignmentLock: `${group}:assignment:${id}`,
  };
}
