import { checkText } from '../arguments';
import { contextOf, type LockClient } from '../locks/client';
import type { RunInfo } from '../locks/runs/history';
import { retryRun } from '../schedule/schedule-state';
import { wholeNumber, type Invocation } from './command-line';
import { formatDuration } from './duration';
import { asUsage, failure, usage } from './failure';
import { shown, table, type Output } from './output';

const COLUMNS = ['ID', 'STATE', 'ATTEMPTS', 'HOLDER', 'TOKEN', 'STARTED', 'TOOK', 'LAST ERROR'];
const DEFAULT_LIMIT = 20;

function cellsOf(run: RunInfo): string[] {
  const { holder, startedAt, endedAt, error, skippedThrough } = run;
  const cells = [
    shown(run.id),
    skippedThrough === null ? run.state : `skipped through ${shown(skippedThrough)}`,
    run.attempts,
    holder && shown(holder),
    run.token,
    startedAt?.toISOString().replace(/\.\d+/, ''),
    startedAt && endedAt && formatDuration(endedAt.getTime() - startedAt.getTime()),
    error && shown(error),
  ];
  return cells.map((cell) => String(cell ?? '-'));
}

async function retry(client: LockClient, name: string, id: string, output: Output) {
  asUsage(() => checkText('--retry', id));
  await retryRun(contextOf(client), name, id, {}).catch((error: unknown) => {
    throw error instanceof RangeError ? failure('NO_SUCH_ENTRY', error.message) : error;
  });
  const text = `Run ${shown(id)} of ${shown(name)} is owed again`;
  await output.result({ name, id, retried: true }, text);
}

export async function runs(client: LockClient, { name, flags }: Invocation, output: Output) {
  asUsage(() => checkText('NAME', name));
  if (flags.retry !== undefined) {
    if (flags.limit !== undefined) throw usage('Give --limit or --retry, not both.');
    return await retry(client, name, flags.retry, output);
  }
  const limit = wholeNumber('limit', flags.limit ?? String(DEFAULT_LIMIT), 1, 1_000_000);
  const found: RunInfo[] = [];
  for await (const run of client.runs(name)) if (found.push(run) > limit) break;
  const newest = found.slice(0, limit);
  const empty = `No run of ${shown(name)} is on record`;
  await output.result(newest, found.length > 0 ? table([COLUMNS, ...newest.map(cellsOf)]) : empty);
  if (found.length > limit) {
    const message = 'There are older runs. Raise --limit to see them.';
    output.note({ event: 'warning', message }, message);
  }
}
