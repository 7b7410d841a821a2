import { percentile } from '../bench/support/measure';
import { printTable } from '../bench/support/report';
import type { Verdict } from './check';
import type { Tally } from './check/updates';
import { type Event, groupBy, type History, only } from './history';
import {
  COUNTER_NAMES,
  LONG_HOLDS,
  LONG_TTL_MS,
  MEMBERS,
  TTL_MS,
  WORKERS,
  WORKLOADS,
  type Workload,
} from './plan';

const SHOWN_PER_RULE = 3;

const ROWS: Record<keyof Tally, string> = {
  acknowledged: 'Updates acknowledged',
  lost: '… and then lost',
  stale: 'Stale writes accepted',
  refused: 'Writes refused by the store',
  unsent: 'Writes stopped by the holder',
  unknown: 'Writes with an unknown outcome',
  unknownApplied: '… of which were applied',
};

const count = ({ length }: { length: number }) => length.toLocaleString('en-US');
const seconds = (ms: number) => `${(ms / 1000).toFixed(1)} s`;
const counts = (labels: string[]) =>
  [...groupBy(labels.toSorted(), String)]
    .map(([label, all]) => `${label} ${count(all)}`)
    .join(', ');

function printFigures(history: History, { tallies, resumeMs, excused }: Verdict): void {
  const [start] = only(history, 'start');
  if (!start) return;
  const faults = only(history, 'fault').map(({ kind }) => kind);
  const minutes = ((history.at(-1)?.at ?? 0) - start.at) / 60_000;
  console.log(
    `\nSeed ${start.seed}: ${minutes.toFixed(1)} minutes, ${count(faults)} faults, ` +
      `${WORKERS.length} workers, ${MEMBERS} members, TTLs of ${TTL_MS / 1000} s and ${LONG_TTL_MS / 1000} s. ` +
      `${start.setting}.` +
      `\n\nFaults: ${counts(faults)}.`,
  );

  printTable('Updates', [
    ['', ...COUNTER_NAMES],
    ...Object.entries(ROWS).map(([row, title]) => [
      title,
      ...COUNTER_NAMES.map((counter) => count(tallies[counter][row as keyof Tally])),
    ]),
  ]);

  const calls = groupBy(only(history, 'outcome'), ({ workload }) => workload);
  printTable('Calls', [
    ['', 'done', 'ended otherwise'],
    ...[...WORKLOADS, LONG_HOLDS as Workload].map((workload) => {
      const outcomes = calls.get(workload)?.map(({ outcome }) => outcome) ?? [];
      const others = outcomes.filter((outcome) => outcome !== 'done');
      return [workload, count({ length: outcomes.length - others.length }), counts(others)];
    }),
  ]);

  console.log(
    `\nOf ${count(only(history, 'hold'))} holds, ${count(excused)} overlapped another after a ` +
      'forced removal. After healing, every worker had completed every workload again in a ' +
      `median of ${seconds(percentile(resumeMs, 0.5))}, and at most ${seconds(percentile(resumeMs, 1))}.`,
  );
}

function printLosses(history: History, { needless }: Verdict): void {
  const row = (title: string, losses: Event<'loss'>[]) => [
    title,
    ...[TTL_MS, LONG_TTL_MS].map((ttlMs) => {
      return (
        counts(losses.filter((loss) => loss.ttlMs === ttlMs).map(({ reason }) => reason)) || '0'
      );
    }),
  ];
  printTable('Holds lost', [
    ['', `TTL ${TTL_MS / 1000} s`, `TTL ${LONG_TTL_MS / 1000} s`],
    row('In all', only(history, 'loss')),
    row('While running, and in reach of a majority', needless),
  ]);
  console.log(`\nLost while running, and in reach of a majority: ${count(needless)}.`);
  // The holds of one lease are lost together.
  const bursts = groupBy(needless, ({ worker, at }) => `${worker} ${Math.floor(at / TTL_MS)}`);
  for (const burst of bursts.values()) {
    const { worker, reason, at } = burst[0] as Event<'loss'>;
    const faults = only(history, 'fault').filter((fault) => fault.at < at);
    const latest = faults
      .slice(-MEMBERS)
      .map((fault) => `${fault.kind} ${seconds(at - fault.at)} before`);
    console.log(`- ${worker}: ${burst.length} ${reason}, with ${latest.join(', ')}`);
  }
}

/** Prints a run's figures as Markdown, and then what it violated. */
export function printReport(history: History, verdict: Verdict): void {
  const { violations } = verdict;
  printFigures(history, verdict);
  printLosses(history, verdict);
  console.log(`\nViolations: ${count(violations)}.`);
  for (const [rule, all] of groupBy(violations, ({ rule }) => rule)) {
    console.log(`\n${count(all)} of the rule that ${rule}:`);
    for (const { detail } of all.slice(0, SHOWN_PER_RULE)) console.log(`- ${detail}`);
  }
}
