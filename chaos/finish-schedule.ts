import { LockClient, Schedule, type Hold, type ScheduledRun } from '../lib';
import { type Event, type Fact, stamp } from './history';
import { RESUME_LIMIT_MS, SCHEDULE } from './plan';

/** Has one more replica make all that is owed, and adds the schedule's records to the history. */
export async function finishSchedule(hosts: string[], history: Event[]): Promise<void> {
  const record = (fact: Fact) => history.push(stamp(fact));
  await using client = new LockClient({ hosts, holder: 'last replica' });
  const stop = new AbortController();
  const timer = setTimeout(() => stop.abort(), RESUME_LIMIT_MS);
  const through = new Date();
  const job = ({ token }: Hold, { id: runId, dueAt }: ScheduledRun) => {
    if (dueAt > through) return stop.abort();
    record({ is: 'attempt', runId, token });
    record({ is: 'completed', runId, token });
  };
  await new Schedule(client, SCHEDULE.name, SCHEDULE.options)
    .on('runFailed', () => undefined)
    .run(job, { signal: stop.signal });
  clearTimeout(timer);
  const runs = [];
  for await (const { id, state, token, attempts, skippedThrough } of client.runs(SCHEDULE.name)) {
    runs.push({ id, state, token, attempts, skippedThrough });
  }
  record({ is: 'runs', through: through.toISOString(), runs });
}
