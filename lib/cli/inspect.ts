import { checkText } from '../arguments';
import { contextOf, type LockClient } from '../locks/client';
import type { EntryInfo, NamedLockState } from '../queue/inspect';
import { wholeNumber, type Invocation } from './command-line';
import { formatDuration } from './duration';
import { asUsage, failure } from './failure';
import { shown, table, type Output } from './output';

const COLUMNS = ['HOLDER', 'TOKEN', 'MODE', 'AGE'];

/** The whole seconds since `time`, which another machine's clock may put in the future. */
function since(time: Date, now: number): string {
  return formatDuration(Math.floor((now - time.getTime()) / 1000) * 1000);
}

export function ageOf({ queuedAt }: EntryInfo, now = Date.now()): string {
  return queuedAt ? since(queuedAt, now) : '-';
}

function cellsOf(entry: EntryInfo, now: number): string[] {
  return [shown(entry.holder), String(entry.token), entry.mode, ageOf(entry, now)];
}

export async function list(client: LockClient, _: Invocation, output: Output): Promise<void> {
  if (output.json) {
    const locks: NamedLockState[] = [];
    for await (const lock of client.list()) locks.push(lock);
    return output.result(locks, '');
  }
  const now = Date.now();
  const rows = [['NAME', ...COLUMNS, 'WAITERS']];
  for await (const { name, holders, waiters } of client.list()) {
    for (const holder of holders) {
      rows.push([shown(name)].concat(cellsOf(holder, now), String(waiters.length)));
    }
  }
  const { prefix } = contextOf(client).keys;
  await output.write(rows.length > 1 ? table(rows) : `No lock is held under ${shown(prefix)}`);
}

export async function status(client: LockClient, { name }: Invocation, output: Output) {
  const state = await client.inspect(asUsage(() => checkText('NAME', name)));
  const { holders, waiters, waitingInMemory } = state;
  const now = Date.now();
  const progressOf = ({ progressAt }: EntryInfo) =>
    progressAt ? `${since(progressAt, now)} ago` : '';
  const head = ['STATE', ...COLUMNS, holders.some(progressOf) ? 'PROGRESS' : ''];
  const rows = [
    ...holders.map((entry) => ['holds', ...cellsOf(entry, now), progressOf(entry)]),
    ...waiters.map((entry) => ['waits', ...cellsOf(entry, now)]),
  ];
  const text = rows.length > 0 ? table([head, ...rows]) : `${shown(name)} is free`;
  const more = waitingInMemory
    ? `\nMore callers that wait in their clients' memory: ${waitingInMemory}`
    : '';
  const { keys } = contextOf(client);
  const key = keys.queue(name).key.slice(0, -'/'.length);
  const hint = key === keys.prefix + name ? '' : `\nThe key to give etcdctl lock is ${shown(key)}`;
  await output.result({ name, key, ...state }, text + more + hint);
}

export async function release(client: LockClient, { name, flags }: Invocation, output: Output) {
  asUsage(() => checkText('NAME', name));
  const token = wholeNumber('token', flags.token, 1, Number.MAX_SAFE_INTEGER);
  if (!(await client.forceRelease(name, token))) {
    const message = `${shown(name)} has no entry with token ${token}. Nothing was removed.`;
    throw failure('NO_SUCH_ENTRY', message);
  }
  await output.result({ name, token, released: true }, `Removed token ${token} of ${shown(name)}`);
}
