import { type Event, groupBy, type History, only } from '../history';
import { SCHEDULE } from '../plan';
import { type Violation, violationsOf } from './violation';

type Run = Event<'runs'>['runs'][number];

/** The due times, from the first that anyone knows of, for which there is no record. */
function unrecorded({ runs, through }: Event<'runs'>, attempted: Iterable<string>): string[] {
  const ids = new Set(runs.map(({ id }) => id));
  const series = runs.filter(({ skippedThrough }) => skippedThrough !== null);
  const missing: string[] = [];
  const first = Date.parse([...ids, ...attempted].sort()[0] ?? through);
  for (let dueAt = first; dueAt <= Date.parse(through); dueAt += SCHEDULE.periodMs) {
    const id = new Date(dueAt).toISOString();
    const inSeries = series.some((run) => run.id <= id && id <= (run.skippedThrough ?? ''));
    if (!ids.has(id) && !inSeries) missing.push(id);
  }
  return missing;
}

/** Every due run is done once, has failed after its attempts, or was skipped without one. */
export function checkScheduledRuns(history: History): Violation[] {
  const [final] = only(history, 'runs');
  if (!final) return [];
  const attempts = groupBy(only(history, 'attempt'), ({ runId }) => runId);
  const completed = new Set(only(history, 'completed').map((run) => `${run.runId} ${run.token}`));
  function isSettled(run: Run): boolean {
    const tokens = attempts.get(run.id)?.map(({ token }) => token) ?? [];
    if (run.state === 'skipped') return tokens.length === 0;
    if (tokens.some((token) => token > (run.token ?? 0))) return false;
    if (run.state === 'failed') return run.attempts === SCHEDULE.options.attempts;
    return run.state === 'succeeded' && completed.has(`${run.id} ${run.token}`);
  }
  const unsettled = final.runs.filter((run) => run.id <= final.through && !isSettled(run));
  return [
    ...violationsOf('every due time has a record', unrecorded(final, attempts.keys())),
    ...violationsOf('a due run is done once, failed or skipped', unsettled),
  ];
}
