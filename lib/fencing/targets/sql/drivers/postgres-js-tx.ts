// The `sql` of a postgres.js transaction, behind a guard.
import { readFileSync } from 'node:fs';
import { type Guard, has } from '../database';
import { cannotStream, wouldEndTransaction } from '../errors';

/** What is used of a query. postgres.js calls its `handler` when it is first awaited. */
interface Query extends Promise<unknown> {
  readonly strings: readonly string[];
  readonly args: readonly unknown[];
  /** The queries of a batch. */
  readonly parts?: readonly Query[];
  readonly cursorRows?: number;
  readonly streaming?: boolean;
  handler: (query: Query) => void;
  reject(error: unknown): void;
}

/** What is used of the `sql` that `begin` and `savepoint` give their callbacks. */
export interface TransactionSql {
  (...args: unknown[]): unknown;
  unsafe(text: string, ...rest: unknown[]): Query & { values(): Promise<unknown[]> };
  savepoint(callback: (sql: TransactionSql) => Promise<unknown>): Promise<unknown>;
}

const isQuery = (value: unknown): value is Query => has(value, 'strings', 'handler');

/** The text of a query and of the fragments inside it, without its parameters. */
function textOf(value: unknown): string {
  if (Array.isArray(value)) return value.map(textOf).join(' ');
  // What `fragment.join(items)` puts into a query.
  if (has(value, 'separator', 'items')) {
    const { separator, items } = value as { separator: unknown; items: unknown[] };
    return items.map(textOf).join(textOf(separator));
  }
  if (!isQuery(value)) return ' 0 ';
  if (value.parts) return value.parts.map(textOf).join(';');
  return value.strings.reduce((text, next, index) => text + textOf(value.args[index - 1]) + next);
}

function guardQuery<T>(query: T, guard: Guard): T {
  if (!isQuery(query)) return query;
  const { handler } = query;
  const execute = () => {
    if (query.cursorRows ?? query.streaming) throw cannotStream();
    handler(query);
    return query;
  };
  const guarded = () =>
    void guard.send(textOf(query), execute).then(
      (sent) => sent ?? query.reject(wouldEndTransaction('ROLLBACK')),
      (error: unknown) => query.reject(error),
    );
  query.handler = Object.assign(guarded, handler);
  return query;
}

/** As postgres.js does, awaits every query of a callback that returns several. */
export const awaitAll = (result: unknown): Promise<unknown> =>
  Array.isArray(result) ? Promise.all(result) : Promise.resolve(result);

/**
 * postgres.js sends a savepoint's own statements as its callback starts and fails. So each of those
 * steps waits for its turn at the guard, and where that refuses, the callback never settles.
 */
async function savepoint(
  sql: TransactionSql,
  guard: Guard,
  callback: (sql: unknown) => unknown,
): Promise<unknown> {
  let ended: Promise<unknown> = Promise.resolve();
  let end: (outcome: Promise<unknown>) => void = () => undefined;
  const enter = () =>
    new Promise<{ inner: TransactionSql }>((entered, failed) => {
      ended = sql.savepoint((inner) => {
        entered({ inner });
        return new Promise((resolve) => (end = resolve));
      });
      ended.catch(failed);
    });
  const { inner } = (await guard.send('SAVEPOINT', enter)) as { inner: TransactionSql };
  const outcome = (async () => awaitAll(callback(guardedSql(inner, guard))))();
  await outcome.catch(() => undefined);
  await guard.send('RELEASE SAVEPOINT', () => {
    end(outcome);
    // The callback's own error is no failure of the connection.
    return ended.catch(async (error: unknown) => {
      if (error !== (await outcome.catch((own: unknown) => own))) throw error;
    });
  });
  return ended;
}

export function guardedSql(sql: TransactionSql, guard: Guard): object {
  const guarded =
    (make: (...args: never[]) => unknown) =>
    (...args: unknown[]) =>
      guardQuery(make(...(args as never[])), guard);
  const tx = guarded(sql);
  const unsafe = guarded(sql.unsafe.bind(sql));
  const nested = (...args: unknown[]) => {
    const last = args.at(-1);
    const callback = (inner: unknown) => (inner as typeof tx)(...args);
    return savepoint(sql, guard, typeof last === 'function' ? (last as typeof callback) : callback);
  };
  const refuse = (statement: string) => () => guard.admit(statement);

  const own: Record<string, unknown> = {
    unsafe,
    batch: guarded(Reflect.get(sql, 'batch') as () => unknown),
    file: (path: string, ...rest: unknown[]) => unsafe(readFileSync(path, 'utf8'), ...rest),
    notify: async (channel: string, payload: unknown) =>
      await unsafe('SELECT pg_notify($1, $2)', [channel, String(payload)]),
    savepoint: nested,
    begin: nested,
    rollback: refuse('ROLLBACK'),
    prepare: refuse('PREPARE TRANSACTION'),
  };
  // The others, such as json and types, make values and send nothing.
  const members = Object.entries(sql).map(([key, value]): unknown[] => [key, own[key] ?? value]);
  return Object.assign(tx, Object.fromEntries(members) as object);
}
