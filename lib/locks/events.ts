import { channel, type Channel } from 'node:diagnostics_channel';
import { EventEmitter } from 'node:events';
import { inspect } from 'node:util';
import type TypedEmitter from 'typed-emitter';
import type { LockLostError, LockName } from '../errors';
import { outsideCallers } from './context';

/** What each event carries. Durations are in milliseconds. */
export interface LockEventPayloads {
  /** The caller has an entry in etcd, and must wait. */
  queued: { name: LockName; token: number; waitedMs: number };
  acquired: { name: LockName; token: number; waitedMs: number };
  /** The acquisition ended without a hold. A try that finds the lock taken counts. */
  failed: { name: LockName; error: unknown; waitedMs: number };
  renewed: { name: LockName; token: number; remainingMs: number };
  /** A hold ends with either `lost` or `released`, never both. */
  lost: { name: LockName; token: number; error: LockLostError; heldMs: number };
  released: { name: LockName; token: number; heldMs: number };
}

type Event = keyof LockEventPayloads;

/** The listener of each event. */
export type LockEvents = { [E in Event]: (event: LockEventPayloads[E]) => void };
export type LockEmitter = TypedEmitter<LockEvents>;

/**
 * An `EventEmitter` that makes its table of listeners for the first of them. Most locks have none,
 * and Node's constructor would double what each costs.
 */
function LazyEmitter(): void {
  // The prototype has all that an emitter without listeners needs.
}
Object.setPrototypeOf(LazyEmitter.prototype, EventEmitter.prototype);
export const LockEmitter = LazyEmitter as unknown as new () => LockEmitter;

const CHANNELS: Record<Event, Channel> = {
  queued: channel('etcd-fenced-lock:queued'),
  acquired: channel('etcd-fenced-lock:acquired'),
  failed: channel('etcd-fenced-lock:failed'),
  renewed: channel('etcd-fenced-lock:renewed'),
  lost: channel('etcd-fenced-lock:lost'),
  released: channel('etcd-fenced-lock:released'),
};

/** Node's own are among them: `events.once(lock, 'lost')` also listens for `error`. */
export function isEventName(name: string): name is Event {
  return Object.hasOwn(CHANNELS, name) || ['error', 'newListener', 'removeListener'].includes(name);
}

/** Those who hear of a lock's events, besides the diagnostics channels. */
export interface Audience {
  readonly emitter: LockEmitter;
  readonly core: { readonly emitter: LockEmitter };
}

function warn(error: unknown): void {
  process.emitWarning('A listener of a lock event threw.', {
    type: 'LockListenerWarning',
    detail: inspect(error),
  });
}

/** These are steps of the caller's own call. Any other can come from a timer or another caller. */
const OWN_STEPS: readonly Event[] = ['queued', 'acquired', 'released'];

/** Tells the lock, its client and the event's channel. Makes no payload where no one listens. */
export function announce<E extends Event>(
  { emitter, core }: Audience,
  event: E,
  describe: () => LockEventPayloads[E],
): void {
  const heard = emitter.listenerCount(event) + core.emitter.listenerCount(event) > 0;
  if (!heard && !CHANNELS[event].hasSubscribers) return;
  const sources = [emitter, core.emitter];
  if (OWN_STEPS.includes(event)) publish(sources, event, describe());
  else outsideCallers(publish, sources, event, describe());
}

function publish(sources: readonly LockEmitter[], event: Event, payload: object): void {
  for (const source of sources) {
    for (const listener of source.rawListeners(event)) {
      try {
        const result: unknown = Reflect.apply(listener, source, [payload]);
        if (result instanceof Promise) result.catch(warn);
      } catch (error) {
        warn(error);
      }
    }
  }
  CHANNELS[event].publish(payload);
}
