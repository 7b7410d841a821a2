// `npm run chaos`: see docs/verification.md.
import { randomInt } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect, parseArgs } from 'node:util';
import { CACHE } from '../spec/support/servers/programs';
import { check, type Verdict } from './check';
import { type Event, type History, stamp } from './history';
import { numberOf } from './options';
import { printReport } from './report';
import { runChaos } from './run';

const USAGE = `npm run chaos -- [--minutes N] [--seed N] [--check FILE]

  --minutes N   run for at least this long, and at least one cycle of faults (default: 1)
  --seed N      repeat the schedule of an earlier run (default: a new one)
  --check FILE  check a history that a run has kept, and run nothing`;

function readOptions() {
  const { values } = parseArgs({
    options: {
      minutes: { type: 'string', default: '1' },
      seed: { type: 'string', default: String(randomInt(2 ** 31)) },
      check: { type: 'string' },
      help: { type: 'boolean' },
    },
  });
  return {
    ...values,
    minutes: numberOf('minutes', values.minutes, /^\d*\.?\d+$/),
    seed: numberOf('seed', values.seed, /^\d{1,15}$/),
  };
}

function judge(history: History): Verdict {
  const verdict = check(history);
  printReport(history, verdict);
  return verdict;
}

async function runAndCheck(seed: number, minutes: number): Promise<boolean> {
  console.log(`Seed ${seed}`);
  const history: Event[] = [];
  await runChaos(history, { seed, minutes, log: console.log }).catch((error: unknown) => {
    history.push(stamp({ is: 'error', worker: 'the run', detail: `broke off: ${inspect(error)}` }));
  });
  const { violations, needless } = judge(history);
  if (violations.length + needless.length === 0) return true;

  const file = join(CACHE, `chaos-${seed}-${Date.now()}.jsonl`);
  mkdirSync(CACHE, { recursive: true });
  writeFileSync(file, history.map((event) => JSON.stringify(event)).join('\n'));
  console.log(`\nThe history is in ${file}`);
  console.log(`To repeat the schedule: npm run chaos -- --seed ${seed} --minutes ${minutes}`);
  return violations.length === 0;
}

function load(file: string): History {
  const lines = readFileSync(file, 'utf8').trim().split('\n');
  return lines.map((line) => JSON.parse(line));
}

async function main(): Promise<void> {
  const { seed, minutes, check: kept, help } = readOptions();
  if (help) return console.log(USAGE);
  const passed =
    kept === undefined
      ? await runAndCheck(seed, minutes)
      : judge(load(kept)).violations.length === 0;
  process.exitCode = passed ? 0 : 1;
}

main().catch((error: Error) => {
  console.error(`${error.message}\n\n${USAGE}`);
  process.exitCode = 2;
});
