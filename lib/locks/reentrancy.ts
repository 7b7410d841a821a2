import { onAbort } from '../abort';
import { quote, type LockName } from '../errors';
import { AsyncScopes } from '../async-context';
import type { Claim } from '../queue/claim';
import { acquire, type WaitOptions } from './acquire';
import type { ClientContext } from './client-context';
import type { LockHold } from './lock-hold';
import { runUnder } from './run';
import type { LockConfig } from './config';

/** A hold of a reentrant lock, and how many calls are running under it. */
interface Scope {
  readonly core: ClientContext;
  readonly hold: LockHold;
  calls: number;
}

const scopes = new AsyncScopes<Scope>();

/** A hold that was lost still counts, so that the work under it cannot carry on under a new one. */
function scopesInForce(): readonly Scope[] {
  return scopes.enclosing().filter(({ hold }) => hold.held || hold.loss);
}

/** The scope that a call joins, if any. Throws where the call would wait for its own caller. */
function scopeFor({ core, name, names }: LockConfig, claim: Claim): Scope | undefined {
  const scope = scopesInForce().find(
    (each) => each.core === core && names.some((one) => each.hold.names.includes(one)),
  );
  if (!scope) return undefined;
  const { hold } = scope;
  if (!names.every((one) => hold.names.includes(one))) {
    throw new RangeError(
      `Lock ${quote(name)} overlaps the enclosing hold of ${quote(hold.name)} only in part, and ` +
        'would wait for it for ever. Take all the names in the outer call.',
    );
  }
  if (claim.mode === 'exclusive' && !hold.exclusive) {
    throw new RangeError(
      `The enclosing shared hold of ${quote(hold.name)} cannot be upgraded: two callers who tried ` +
        "would wait for each other. Use mode: 'exclusive' in the outer call.",
    );
  }
  return scope;
}

async function leave(scope: Scope): Promise<void> {
  if (--scope.calls > 0) return scope.hold.notice();
  scopes.close(scope);
  await scope.hold.release();
}

function runIn<Name extends LockName, T>(
  scope: Scope,
  terms: LockConfig<Name>,
  fn: (hold: LockHold<Name>) => T,
): Promise<Awaited<T>> {
  const hold = scope.hold as LockHold<Name>;
  scope.calls++;
  const work = () => scopes.run(scope, () => fn(hold));
  return runUnder(terms, hold, work, { release: () => leave(scope) });
}

/** Runs `fn` under the enclosing hold of these names, or else under a new one that others can join. */
export async function runReentrant<Name extends LockName, T>(
  terms: LockConfig<Name>,
  claim: Claim,
  options: WaitOptions,
  fn: (hold: LockHold<Name>) => T,
): Promise<Awaited<T>> {
  const scope = scopeFor(terms, claim);
  if (!scope) {
    const hold = await acquire(terms, claim, options);
    return runIn({ core: terms.core, hold, calls: 0 }, terms, fn);
  }
  const { signal } = options;
  signal?.throwIfAborted();
  const stopListening = signal && onAbort(signal, () => scope.hold.abort(signal.reason));
  return runIn(scope, terms, fn).finally(stopListening);
}
