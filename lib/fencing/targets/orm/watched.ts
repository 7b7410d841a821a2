// The transaction of an ORM that the library knows nothing about, behind a proxy.
import type { Guard, Work } from '../sql/database';
import { textOf } from '../sql/drivers/driver';

/** What is told of the calls on a transaction. */
export interface Watcher {
  /** Throws to refuse a call. `sql` is empty where the call shows none. */
  admit(sql: string): void;
  /** Is given each call that is under way, as a promise that never rejects. */
  track(call: Promise<unknown>, takesCallback: boolean): void;
}

type Method = (...args: unknown[]) => unknown;

/** The SQL in a call's first argument: a string, a template, or an object with `sql` or `text`. */
const sqlIn = (first: unknown): string =>
  Array.isArray(first) && 'raw' in first ? first.join(' 0 ') : textOf(first);

/** Whether a value may send statements later, as a builder does. Data and running queries do not. */
function isLive(value: unknown): value is object {
  if (typeof value === 'function') return true;
  if (typeof value !== 'object' || value === null || Object.getPrototypeOf(value) === null) {
    return false;
  }
  const isData = Array.isArray(value) || ArrayBuffer.isView(value) || value instanceof Date;
  return !isData && value.constructor !== Promise;
}

/**
 * Has `watcher` admit every call on `tx`, on its nested transactions, and on what their members and
 * calls give. Only for a call on a transaction is the first argument taken for SQL.
 */
export function watched<Tx extends object>(tx: Tx, watcher: Watcher): Tx {
  const originals = new WeakMap<object, unknown>();
  const unwrap = (value: unknown) => originals.get(value as object) ?? value;

  const isTransaction = (value: unknown) =>
    isLive(value) &&
    Object.getPrototypeOf(value) === Object.getPrototypeOf(tx) &&
    Object.keys(tx).every((key) => key in value);

  /** A nested transaction is handed to a callback. */
  const watchCallback = (callback: Method): Method =>
    new Proxy(callback, {
      apply: (_, self, args: unknown[]): unknown =>
        Reflect.apply(
          callback,
          self,
          args.map((arg) => (isTransaction(arg) ? wrap(arg) : arg)),
        ),
    });

  function call(method: Method, self: unknown, given: unknown[], name: string): unknown {
    const onTransaction = isTransaction(self);
    const ends = onTransaction && /^(commit|rollback)$/.test(name) && given.length === 0;
    watcher.admit(ends ? name : onTransaction ? sqlIn(given[0]) : '');
    const args = given.map((arg) =>
      typeof arg === 'function' && !originals.has(arg) ? watchCallback(arg as Method) : unwrap(arg),
    );
    const result = Reflect.apply(method, self, args);
    if (isLive(result)) return wrap(result);
    if (result instanceof Promise) {
      const takesCallback = given.some((arg) => typeof arg === 'function');
      watcher.track(
        result.catch(() => undefined),
        takesCallback,
      );
    }
    return result;
  }

  function wrap<T>(value: T, name = ''): T {
    if (!isLive(value)) return value;
    // The proxy's target is a blank, since a proxy may not change what a frozen object gives.
    const blank = typeof value === 'function' ? () => undefined : {};
    const proxy = new Proxy(blank, {
      apply: (_, self: unknown, args: unknown[]) =>
        call(value as Method, self === undefined ? value : unwrap(self), args, name),
      get(_, key) {
        const member: unknown = Reflect.get(value, key);
        return key === 'constructor' ? member : wrap(member, String(key));
      },
      set: (_, key, member) => Reflect.set(value, key, unwrap(member)),
      has: (_, key) => key in value,
      getPrototypeOf: () => Reflect.getPrototypeOf(value),
      ownKeys: () => Object.keys(value),
      getOwnPropertyDescriptor(_, key) {
        const descriptor = Reflect.getOwnPropertyDescriptor(value, key);
        return descriptor && { ...descriptor, configurable: true };
      },
    });
    originals.set(proxy, value);
    return proxy as T;
  }

  return wrap(tx);
}

/**
 * Gives `work` the proxy of `tx`, and then waits for the calls that are still under way. They would
 * otherwise go on, on a connection that is back in its pool.
 *
 * @param onStatement - Is given each such call but those that take a callback, as a nested transaction does.
 */
export async function lendWatched<Tx extends object>(
  tx: Tx,
  guard: Guard,
  work: Work<Tx>,
  onStatement?: (call: Promise<unknown>) => void,
): Promise<void> {
  const calls = new Set<Promise<unknown>>();
  const watcher: Watcher = {
    admit: (sql) => guard.admit(sql),
    track(call, takesCallback) {
      calls.add(call);
      void call.then(() => calls.delete(call));
      if (!takesCallback) onStatement?.(call);
    },
  };
  try {
    await work(watched(tx, watcher));
  } finally {
    for (const call of calls) await call;
  }
}
