// What the schedule, the workers and the checker agree on.

export const WORKERS = ['worker-0', 'worker-1', 'worker-2', 'worker-3'];
export const MEMBERS = 3;
export const PERMITS = 2;
export const TTL_MS = 3000;
export const LONG_TTL_MS = 30_000;
export const PROBE_EVERY_MS = 200;
export const STALL_TIMEOUT_MS = 5000;
/** How long work may take to resume. It is far more than it needs, so a slow machine passes. */
export const RESUME_LIMIT_MS = 60_000;

/** Each is a value that the workers read, modify and write under a lock of the same name. */
export const COUNTERS = {
  'unfenced file': { fenced: false, store: 'file' },
  'unfenced etcd': { fenced: false, store: 'etcd' },
  'fenced file': { fenced: true, store: 'file' },
  'fenced etcd': { fenced: true, store: 'etcd' },
} as const;
export type Counter = keyof typeof COUNTERS;
export const COUNTER_NAMES = Object.keys(COUNTERS) as Counter[];

export const PRIMITIVES = [
  'readers and writers',
  'semaphore',
  'several names',
  'reentrant',
  'election',
  'once',
  'schedule',
] as const;
export type Primitive = (typeof PRIMITIVES)[number];

/** The schedule that every worker takes part in. */
export const SCHEDULE = {
  name: 'schedule',
  periodMs: 1000,
  options: { cron: '* * * * * *', attempts: 2, backoffMs: 200 },
};

/** Every worker runs all of these at once, so that each fault hits both arms. */
export const WORKLOADS: readonly Workload[] = [...COUNTER_NAMES, ...PRIMITIVES];
/** Holds that are kept for as long as their worker lives, so no one expects them to complete. */
export const LONG_HOLDS = 'long holds';
/** A group that every worker is in for as long as it lives. */
export const PARTITIONS = 'partitions';
export const PARTITION_COUNT = 10;
export type Workload = Counter | Primitive | typeof LONG_HOLDS | typeof PARTITIONS;

/** A worker's command line. */
export interface Job {
  worker: string;
  hosts: string[];
  dir: string;
}

/** A line on a worker's standard input. It stops once that is closed. */
export interface Cue {
  /** Wait between the read and the write of this counter, until the next cue. */
  pauseIn?: Counter;
  /** Keep holds for this long or until they are lost, to show who is told first. */
  lingerMs?: number;
  /** Block the event loop in slices of this length, one turn apart, until the next cue. */
  sliceMs?: number;
  /** Compute under a lock for this long, reporting progress, with no turn of the event loop. */
  computeMs?: number;
}
