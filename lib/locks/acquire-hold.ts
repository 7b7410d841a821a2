import { LockHeldError, type LockName } from '../errors';
import { acquire } from '../queue/acquire';
import type { Mode } from '../queue/mode';
import type { AcquireRequest } from '../queue/request';
import type { WaitOptions } from './call-options';
import type { LockConfig } from './config';
import { announce } from './events';
import type { Hold } from './hold';
import { LockHold } from './lock-hold';
import { isTraced, trace } from './tracing';

export interface HoldRequest extends WaitOptions {
  /** Whether to wait for a lock that is held. Unless given, it does for any timeout but zero. */
  readonly waits?: boolean;
  /** What a candidate in an election announces. */
  readonly value?: string | undefined;
}

/** Acquires a lock as a hold, and tells listeners and tracers of each step. */
export async function acquireHold<Name extends LockName>(
  config: LockConfig<Name>,
  mode: Mode,
  { timeoutMs, signal, value, waits = timeoutMs !== 0 }: HoldRequest,
): Promise<LockHold<Name>> {
  const { name, names, ttlMs } = config;
  const { queues, holder } = config.context;
  const startedAt = queues.clock.now();
  const waitedMs = () => queues.clock.now() - startedAt;
  const request: AcquireRequest = {
    name,
    names,
    mode,
    holder,
    value,
    ttlMs,
    waits,
    timeoutMs: timeoutMs === 0 ? undefined : timeoutMs,
    signal,
    onQueued: (token) => announce(config, 'queued', () => ({ name, token, waitedMs: waitedMs() })),
  };
  let hold!: LockHold<Name>;
  try {
    // Tracers get the result, which must be the hold as users see it.
    await trace('wait', { name, mode: mode.is }, () =>
      acquire(queues, request, (entry, token) => {
        hold = new LockHold(config, entry, { token, mode: mode.is, signal });
        announce(config, 'acquired', () => ({ name, token, waitedMs: waitedMs() }));
        return hold.facade;
      }),
    );
    return hold;
  } catch (error) {
    announce(config, 'failed', () => ({ name, error, waitedMs: waitedMs() }));
    throw error;
  }
}

/** Acquires a hold that its caller must release. */
export async function acquireForCaller<Name extends LockName>(
  config: LockConfig<Name>,
  mode: Mode,
  request: HoldRequest,
): Promise<Hold<Name>> {
  const hold = await acquireHold(config, mode, request);
  if (isTraced('hold')) {
    const { name, token } = hold;
    trace('hold', { name, mode: mode.is, token }, () => hold.whenEnded()).catch(() => undefined);
  }
  return hold.facade;
}

/** As {@link acquireForCaller}, without waiting. Resolves to null where the lock is taken. */
export function tryAcquireForCaller<Name extends LockName>(
  config: LockConfig<Name>,
  mode: Mode,
  { timeoutMs, signal }: WaitOptions,
): Promise<Hold<Name> | null> {
  return acquireForCaller(config, mode, { timeoutMs, signal, waits: false }).catch(
    (error: unknown) => {
      if (error instanceof LockHeldError) return null;
      throw error;
    },
  );
}
