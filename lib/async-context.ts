import { AsyncLocalStorage } from 'node:async_hooks';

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
