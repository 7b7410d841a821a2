import { tracingChannel } from 'node:diagnostics_channel';
import type { LockName } from '../errors';

/** The context of a trace. Node adds the `result` or the `error`. */
export interface TraceContext {
  readonly name: LockName;
  readonly mode: string;
  /** Only on the channel of holds. */
  readonly token?: number;
}

const CHANNELS = {
  wait: tracingChannel<unknown, TraceContext>('etcd-fenced-lock:wait'),
  hold: tracingChannel<unknown, TraceContext>('etcd-fenced-lock:hold'),
};

export function isTraced(phase: keyof typeof CHANNELS): boolean {
  return CHANNELS[phase].hasSubscribers;
}

/** Runs `work` as one trace on the phase's channel, in the caller's async context. */
export function trace<T>(
  phase: keyof typeof CHANNELS,
  context: TraceContext,
  work: () => Promise<T>,
): Promise<T> {
  return isTraced(phase) ? CHANNELS[phase].tracePromise(work, context) : work();
}
