import { randomInt } from 'node:crypto';
import { Schedule, type Hold, type ScheduledRun } from 'etcd-fenced-lock';
import { SCHEDULE } from '../plan';
import { client, LEASE, record, witness } from './context';

const schedule = new Schedule(client, SCHEDULE.name, { ...SCHEDULE.options, ...LEASE });
schedule.on('runFailed', () => undefined).on('clockSkew', () => undefined);

async function job(hold: Hold, { id: runId, save }: ScheduledRun): Promise<void> {
  const { token } = hold;
  record({ is: 'attempt', runId, token });
  await witness(hold, 'exclusive');
  await save(token);
  if (randomInt(3) === 0) throw new Error('One attempt in three fails.');
  record({ is: 'completed', runId, token });
}

/** Takes part for a few seconds, and leaves at any point of a run, as in a deployment. */
export function takePartInSchedule(): Promise<void> {
  return schedule.run(job, { signal: AbortSignal.timeout(randomInt(500, 3000)) });
}
