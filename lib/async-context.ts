import { AsyncLocalStorage, AsyncResource } from 'node:async_hooks';

/**
 * Knows which open scopes the running code was started from. Work that a callback starts can outlive
 * its scope, and is then outside it.
 */
export class AsyncScopes<Scope> {
  readonly #enclosing = new AsyncLocalStorage<readonly Scope[]>();
  readonly #open = new Set<Scope>();

  /** Outermost first. */
  enclosing(): Scope[] {
    return (this.#enclosing.getStore() ?? []).filter((scope) => this.#open.has(scope));
  }

  /** The scope is open from now until `close`. */
  run<T>(scope: Scope, work: () => T): T {
    this.#open.add(scope);
    return this.#enclosing.run([...new Set(this.enclosing()).add(scope)], work);
  }

  close(scope: Scope): void {
    this.#open.delete(scope);
    // Before Node 24, every promise in the process pays for each storage that is enabled.
    if (this.#open.size === 0) this.#enclosing.disable();
  }
}

/** Made as the library loads, and so outside every call of it. */
const root = new AsyncResource('etcd-fenced-lock');

/**
 * Runs users' listeners in no caller's async context. Callers share timers, leases and streams, so
 * the code that notices a hold's renewal or loss seldom runs for its owner. In another caller's
 * context, a listener would log under the wrong request, and could join that caller's reentrant hold.
 */
export function outsideCallers<Args extends unknown[]>(
  callback: (...args: Args) => void,
  ...args: Args
): void {
  root.runInAsyncScope(callback, undefined, ...args);
}
