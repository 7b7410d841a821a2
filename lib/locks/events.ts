import { channel, type Channel } from 'node:diagnostics_channel';
import { EventEmitter } from 'node:events';
import { inspect } from 'node:util';
import type TypedEmitter from 'typed-emitter';
import type { EventMap } from 'typed-emitter';
import { outsideCallers } from '../async-context';
import { quote, type LockLostError, type LockName } from '../errors';

/** What each event of a lock carries. Durations are in milliseconds. */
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

/** The listener of each event of a lock. */
export type LockEvents = {
  [E in keyof LockEventPayloads]: (event: LockEventPayloads[E]) => void;
};

/** The listener of each event of a client: those of all its locks, and two of its own. */
export type ClientEvents = LockEvents & {
  /** Calls now go to this member. */
  connected: (event: { host: string }) => void;
  /** The member that calls went to has failed, or has fallen silent. */
  disconnected: (event: { host: string; error: Error }) => void;
};

/** The base of the classes that emit events. Listening for an event that it does not have throws. */
export type LockEmitter<Events extends EventMap = LockEvents> = TypedEmitter<Events>;

/** Most locks have no listener, and `EventEmitter`'s constructor would double what each costs. */
function LazyEmitter(): void {
  // The prototype has all that an emitter without listeners needs.
}
Object.setPrototypeOf(LazyEmitter.prototype, EventEmitter.prototype);
export const LockEmitter = LazyEmitter as unknown as new <
  Events extends EventMap = LockEvents,
>() => LockEmitter<Events>;

const CHANNELS: Record<keyof ClientEvents, Channel> = {
  queued: channel('etcd-fenced-lock:queued'),
  acquired: channel('etcd-fenced-lock:acquired'),
  failed: channel('etcd-fenced-lock:failed'),
  renewed: channel('etcd-fenced-lock:renewed'),
  lost: channel('etcd-fenced-lock:lost'),
  released: channel('etcd-fenced-lock:released'),
  connected: channel('etcd-fenced-lock:connected'),
  disconnected: channel('etcd-fenced-lock:disconnected'),
};

/** @internal */
export const LOCK_EVENTS = ['queued', 'acquired', 'failed', 'renewed', 'lost', 'released'] as const;
/** `events.once(lock, 'lost')` also listens for `error`. */
const NODE_EVENTS = ['error', 'newListener', 'removeListener'];

/** @internal Has a class of emitters refuse a listener for any other event than these. */
export function limitEvents(prototype: object, events: readonly string[]): void {
  for (const method of [
    'on',
    'addListener',
    'once',
    'prependListener',
    'prependOnceListener',
  ] as const) {
    const value = function (
      this: EventEmitter,
      event: string | symbol,
      listener: () => void,
      ...rest: unknown[]
    ) {
      const known =
        typeof event === 'symbol' || events.includes(event) || NODE_EVENTS.includes(event);
      if (!known || (method === 'once' && rest.length > 0)) {
        const problem = known ? 'once() takes no options' : `There is no event ${quote(event)}`;
        throw new TypeError(
          `${problem}. The events are ${events.join(', ')}. To run a job once for each id, call lock.runOnce(runId, fn).`,
        );
      }
      return EventEmitter.prototype[method].call(this, event, listener);
    };
    Object.defineProperty(prototype, method, { value, writable: true, configurable: true });
  }
}
limitEvents(LazyEmitter.prototype as object, LOCK_EVENTS);

/** @internal What it takes to call an emitter's listeners, whatever its events. */
export interface EventSource {
  listenerCount(event: never): number;
  rawListeners(event: never): readonly unknown[];
}

/** @internal Those who hear of a lock's events, besides the diagnostics channels. */
export interface Audience {
  readonly emitter: EventSource;
  readonly context: { readonly emitter: EventSource };
}

function warn(error: unknown): void {
  process.emitWarning('A listener of a lock event threw.', {
    type: 'LockListenerWarning',
    detail: inspect(error),
  });
}

/** These are steps of the caller's own call. Any other can come from a timer or another caller. */
const OWN_STEPS: readonly string[] = ['queued', 'acquired', 'released'];

/** @internal Tells the lock, its client and the event's channel. Makes no payload where no one listens. */
export function announce<E extends keyof LockEventPayloads>(
  { emitter, context }: Audience,
  event: E,
  describe: () => LockEventPayloads[E],
): void {
  const listeners =
    emitter.listenerCount(event as never) + context.emitter.listenerCount(event as never);
  if (listeners === 0 && !CHANNELS[event].hasSubscribers) return;
  const sources = [emitter, context.emitter];
  if (OWN_STEPS.includes(event)) publish(sources, event, describe());
  else outsideCallers(publish, sources, event, describe());
}

/** @internal */
export function announceConnection<E extends 'connected' | 'disconnected'>(
  client: EventSource,
  event: E,
  payload: Parameters<ClientEvents[E]>[0],
): void {
  outsideCallers(publish, [client], event, payload);
}

/** @internal As `emit`, except that an error from a listener becomes a process warning. */
export function callListeners(source: EventSource, event: string, payload: object): void {
  for (const listener of source.rawListeners(event as never)) {
    try {
      const result: unknown = Reflect.apply(listener as () => unknown, source, [payload]);
      if (result instanceof Promise) result.catch(warn);
    } catch (error) {
      warn(error);
    }
  }
}

function publish(
  sources: readonly EventSource[],
  event: keyof ClientEvents,
  payload: object,
): void {
  for (const source of sources) callListeners(source, event, payload);
  CHANNELS[event].publish(payload);
}
