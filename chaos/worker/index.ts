// A worker process. It runs every workload in a loop, and prints what it sees as JSON lines.
import { inspect } from 'node:util';
import { LockError, LockLostError } from 'etcd-fenced-lock';
import { COUNTER_NAMES, LONG_HOLDS, PARTITIONS, PRIMITIVES, type Workload } from '../plan';
import { computeOnCue } from './computation';
import { client, cues, job, record, think } from './context';
import { plainEtcd, updaterOf } from './counters';
import { ownPartitions } from './partitions';
import { holdLong, LONG_NAMES, observeLeaders, primitives } from './primitives';

const OUTCOMES: Partial<Record<string, string>> = {
  LOCK_HELD: 'gave up',
  TimeoutError: 'gave up',
  LOCK_UNAVAILABLE: 'unavailable',
  WRITE_UNKNOWN: 'unknown',
  FENCED: 'fenced',
  fenced: 'fenced',
  expired: 'expired',
  revoked: 'revoked',
  stalled: 'stalled',
};

/** Undefined where no fault explains the error. */
function outcomeOf(error: unknown): string | undefined {
  if (error instanceof LockLostError) return OUTCOMES[error.reason];
  return OUTCOMES[error instanceof LockError ? error.code : (error as Error).name];
}

const stopping = new AbortController();
cues.on('close', () => stopping.abort());

async function repeat(workload: Workload, call: () => Promise<unknown>): Promise<void> {
  const { worker } = job;
  while (!stopping.signal.aborted) {
    try {
      await call();
      record({ is: 'outcome', worker, workload, outcome: 'done' });
    } catch (error) {
      const outcome = outcomeOf(error);
      if (outcome) record({ is: 'outcome', worker, workload, outcome });
      else record({ is: 'error', worker, detail: `in ${workload}: ${inspect(error)}` });
    }
    await think();
  }
}

async function work(): Promise<void> {
  await Promise.all([
    ...COUNTER_NAMES.map((counter) => repeat(counter, updaterOf(counter))),
    ...PRIMITIVES.map((primitive) => repeat(primitive, primitives[primitive])),
    ...LONG_NAMES.map((name) => repeat(LONG_HOLDS, () => holdLong(name, stopping.signal))),
    repeat(PARTITIONS, () => ownPartitions(stopping.signal)),
  ]);
  await client.close();
  plainEtcd.close();
}

computeOnCue();
void Promise.all([work(), observeLeaders()]);
