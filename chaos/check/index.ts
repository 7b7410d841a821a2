import { type Event, type History, only } from '../history';
import { type Counter, COUNTER_NAMES, COUNTERS } from '../plan';
import { checkHolds } from './holds';
import { checkLeaders, checkOnce } from './jobs';
import { checkLiveness } from './liveness';
import { needlessLosses } from './losses';
import { checkScheduledRuns } from './scheduled-runs';
import { checkPartitions } from './partitions';
import { checkUpdates, type Tally } from './updates';
import { type Violation, violationsOf } from './violation';

export interface Verdict {
  violations: Violation[];
  tallies: Record<Counter, Tally>;
  /** The holds that overlapped a later one because their entries had been removed by force. */
  excused: unknown[];
  /** The holds lost by workers that were running and could reach a majority. */
  needless: Event<'loss'>[];
  /** How long work took to resume after each round of faults. */
  resumeMs: number[];
}

/** Judges a run by its history alone. */
export function check(history: History): Verdict {
  const updates = COUNTER_NAMES.map((counter) => ({ counter, ...checkUpdates(history, counter) }));
  const holds = checkHolds(history);
  const liveness = checkLiveness(history);
  const blind = updates.every(({ counter, tally }) => COUNTERS[counter].fenced || !tally.lost[0]);
  return {
    violations: [
      ...only(history, 'error').map(({ worker, detail }) => {
        return { rule: 'nothing fails unexpectedly', detail: `${worker} ${detail}` };
      }),
      ...updates.flatMap(({ violations }) => violations),
      ...holds.violations,
      ...checkLeaders(history),
      ...checkOnce(history),
      ...checkScheduledRuns(history),
      ...checkPartitions(history),
      ...liveness.violations,
      ...violationsOf('the unfenced arm loses updates', blind ? ['so this run shows nothing'] : []),
    ],
    tallies: Object.fromEntries(
      updates.map(({ counter, tally }) => [counter, tally]),
    ) as Verdict['tallies'],
    excused: holds.excused,
    needless: needlessLosses(history),
    resumeMs: liveness.resumeMs,
  };
}
