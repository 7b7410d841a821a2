import { onAbort } from '../abort';
import { AsyncScopes } from '../async-context';
import { quote, type LockName } from '../errors';
import type { Mode } from '../queue/mode';
import { acquireHold } from './acquire-hold';
import type { WaitOptions } from './call-options';
import type { ClientContext } from './client-context';
import type { LockConfig } from './config';
import type { LockHold } from './lock-hold';
import { runUnderHold } from './run-under-hold';

/** A hold of a reentrant lock, and what is running under it. */
interface Scope {
  readonly context: ClientContext;
  readonly hold: LockHold;
  /** The calls that have not settled. The last to settle releases the hold. */
  calls: number;
  /** Their callbacks that have not settled. After a loss, one can outlast its call by any time. */
  callbacks: number;
}

const scopes = new AsyncScopes<Scope>();

/** A hold that was lost still counts, so that the work under it cannot carry on under a new one. */
function scopesInForce(): readonly Scope[] {
  return scopes.enclosing().filter(({ hold }) => hold.checkHeld() || hold.loss);
}

/** The scope that a call joins, if any. Throws where the call would wait for its own caller. */
function scopeFor({ context, name, names }: LockConfig, mode: Mode): Scope | undefined {
  const scope = scopesInForce().find(
    (each) => each.context === context && names.some((one) => each.hold.names.includes(one)),
  );
  if (!scope) return undefined;
  const { hold } = scope;
  if (!names.every((one) => hold.names.includes(one))) {
    throw new RangeError(
      `Lock ${quote(name)} overlaps the enclosing hold of ${quote(hold.name)} only in part, and ` +
        'would wait for it for ever. Take all the names in the outer call.',
    );
  }
  if (mode.is === 'exclusive' && !hold.exclusive) {
    throw new RangeError(
      `The enclosing shared hold of ${quote(hold.name)} cannot be upgraded: two callers who tried ` +
        "would wait for each other. Use mode: 'exclusive' in the outer call.",
    );
  }
  return scope;
}

function runInScope<T>(
  scope: Scope,
  config: LockConfig,
  fn: (hold: LockHold) => T,
): Promise<Awaited<T>> {
  const { hold } = scope;
  const work = async (): Promise<Awaited<T>> => {
    scope.callbacks++;
    try {
      return await scopes.run(scope, () => fn(hold));
    } finally {
      if (--scope.callbacks === 0) scopes.close(scope);
    }
  };
  const release = async () => {
    if (--scope.calls === 0) await hold.release();
    else hold.checkHeld();
  };
  scope.calls++;
  return runUnderHold(config, hold, work, { release });
}

/** Runs `fn` under the enclosing hold of these names, or else under a new one that others can join. */
export async function runReentrant<Name extends LockName, T>(
  config: LockConfig<Name>,
  mode: Mode,
  options: WaitOptions,
  fn: (hold: LockHold) => T,
): Promise<Awaited<T>> {
  const scope = scopeFor(config, mode);
  if (!scope) {
    const hold = await acquireHold(config, mode, options);
    return runInScope({ context: config.context, hold, calls: 0, callbacks: 0 }, config, fn);
  }
  const { signal } = options;
  signal?.throwIfAborted();
  const stopListening = signal && onAbort(signal, () => scope.hold.abort(signal.reason));
  return runInScope(scope, config, fn).finally(stopListening);
}
