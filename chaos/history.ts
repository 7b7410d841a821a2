import type { RunInfo } from '../lib';
import type { Counter, Workload } from './plan';

/** Milliseconds on the machine's monotonic clock, which all its processes share. */
export const now = () => Number(process.hrtime.bigint() / 1000n) / 1000;

export type Mode = 'exclusive' | 'shared' | 'semaphore';

/** `refused` is the store's answer. `unsent` is any other that says that nothing was written. */
export type Answer = 'acknowledged' | 'refused' | 'unsent' | 'unknown';

interface Facts {
  start: { seed: number; setting: string };
  fault: { kind: string; worker: string; member: number; durationMs: number };
  /** Every fault is over, and none follows until work has resumed or the limit has passed. */
  healed: object;
  /** From `since` on, entries may have been removed from under this worker, or from under any. */
  removal: { worker?: string; since: number };
  /**
   * From `since` on, the worker's answers from this member, or from all, came `delayMs` late. Without
   * a `delayMs` none came, or the worker did not run.
   */
  hindrance: { worker: string; member?: number; delayMs?: number; since: number };
  /** How long a write took through each member, over a sound link. Null where it failed. */
  probe: { since: number; tookMs: (number | null)[] };
  /** The library reported this hold as lost. */
  loss: { worker: string; names: readonly string[]; token: number; reason: string; ttlMs: number };
  /** The worker saw `hold.held` true at both these times. */
  hold: {
    worker: string;
    names: readonly string[];
    mode: Mode;
    token: number;
    since: number;
    until: number;
  };
  /** How one call ended: `done`, or in a way that faults explain. */
  outcome: { worker: string; workload: Workload; outcome: string };
  /** An error that no fault explains, or a worker that crashed or would not exit. */
  error: { worker: string; detail: string };
  /** A counter's value is the id of the write that set it, or empty. */
  read: { counter: Counter; token: number; id: string };
  pausing: { worker: string };
  /** Recorded before it is sent. `parent` is the value that it was computed from. */
  write: { counter: Counter; token: number; id: string; parent: string };
  answer: { counter: Counter; id: string; answer: Answer };
  final: { counter: Counter; id: string };
  /** The partitions that the worker is at work on, and has not been asked to give up. */
  share: { worker: string; partitions: readonly number[] };
  /** Who leads with this token, by its own account or an observer's. */
  leader: { leader: string; token: number };
  /** The callback of `once` was called. */
  run: { runId: string; token: number };
  /** `once` said that this run was recorded. */
  recorded: { runId: string; token: number };
  skipped: { runId: string };
  /** The schedule's job was called, and it got to its end. */
  attempt: { runId: string; token: number };
  completed: { runId: string; token: number };
  /** The schedule's records, once every run that was due by `through` should be over. */
  runs: {
    through: string;
    runs: Pick<RunInfo, 'id' | 'state' | 'token' | 'attempts' | 'skippedThrough'>[];
  };
}

export type Fact = { [Is in keyof Facts]: { is: Is } & Facts[Is] }[keyof Facts];
export type Event<Is extends keyof Facts = keyof Facts> = Extract<Fact, { is: Is }> & {
  at: number;
};
export type History = readonly Event[];

export const stamp = (fact: Fact): Event => ({ at: now(), ...fact });

export function only<Is extends keyof Facts>(history: History, is: Is): Event<Is>[] {
  return history.filter((event): event is Event & Event<Is> => event.is === is);
}

/** Stands in for `Map.groupBy`, which Node.js 20 lacks. */
export function groupBy<T, Key>(items: readonly T[], keyOf: (item: T) => Key): Map<Key, T[]> {
  const groups = new Map<Key, T[]>();
  for (const item of items) {
    const group = groups.get(keyOf(item));
    if (group) group.push(item);
    else groups.set(keyOf(item), [item]);
  }
  return groups;
}
