import { type Event, type History, only } from '../history';
import { WORKERS, WORKLOADS } from '../plan';
import { type Violation, violationsOf } from './violation';

const TASKS = WORKERS.flatMap((worker) => WORKLOADS.map((workload) => ({ worker, workload })));

/** When each worker first completed each workload, in a calm that starts with its `healed`. */
function completions(calm: History) {
  const healedAt = calm[0]?.at ?? 0;
  const done = only(calm, 'outcome').filter(
    ({ outcome, at }) => outcome === 'done' && at > healedAt,
  );
  return TASKS.map((task) => {
    const first = done.find(
      (call) => call.worker === task.worker && call.workload === task.workload,
    );
    return { ...task, healedAt, afterMs: (first?.at ?? Infinity) - healedAt };
  });
}

export const idleIn = (calm: History) =>
  completions(calm).filter(({ afterMs }) => afterMs === Infinity);

/** The stretches from each healing to the next fault. */
export function calmsOf(history: History): History[] {
  const calms: Event[][] = [];
  let calm: Event[] | undefined;
  for (const event of history) {
    if (event.is === 'healed') calms.push((calm = []));
    else if (event.is === 'fault') calm = undefined;
    calm?.push(event);
  }
  return calms;
}

/** A deadlock, a waiter that is never woken and an entry left behind all show as idleness. */
export function checkLiveness(history: History): { violations: Violation[]; resumeMs: number[] } {
  const calms = calmsOf(history);
  return {
    violations: violationsOf('work resumes after healing', calms.flatMap(idleIn)),
    // The first calm is the workers' start.
    resumeMs: calms
      .slice(1)
      .map((calm) => Math.max(...completions(calm).map(({ afterMs }) => afterMs))),
  };
}
