import { hostname } from 'node:os';
import { inspect } from 'node:util';
import {
  checkHolder,
  checkNames,
  checkNumber,
  checkOptions,
  checkText,
  checkToken,
} from '../arguments';
import { systemClock, type Clock } from '../clock';
import type { LockName } from '../errors';
import type { LockState, NamedLockState } from '../queue/inspect';
import { Keys } from '../queue/keys';
import type { RequestOptions } from '../requests/deadline';
import { EtcdStore } from '../store/etcd-store';
import { Requester } from '../requests/requester';
import type { EtcdOptions } from '../store/options';
import type { Store } from '../store/store';
import { checkRequestOptions } from './call-options';
import { ClientContext } from './client-context';
import { limitEvents, LOCK_EVENTS, LockEmitter, type ClientEvents } from './events';
import { logForm } from './log-form';
import { listRuns, type RunInfo } from './runs/history';

/** How to reach etcd, and what the client calls itself and its keys there. */
export interface LockClientOptions extends EtcdOptions {
  /** Every key lives under it. Defaults to `locks/`. */
  prefix?: string | undefined;
  /** The name that others see. Defaults to `hostname:pid`. */
  holder?: string | undefined;
  /** How long a call keeps trying while etcd does not answer. Defaults to 15,000. */
  unavailableTimeoutMs?: number | undefined;
}

/** How `close` treats the holds that it finds. */
export interface CloseOptions {
  /** How long holds have to end as usual. Defaults to 10,000. */
  graceMs?: number | undefined;
}

/** @internal What a client runs on, where that is not etcd and the system's clock. */
export interface Backend {
  readonly store: Store;
  readonly clock: Clock;
}

const OPTIONS = [
  'hosts',
  'credentials',
  'auth',
  'grpcOptions',
  'prefix',
  'holder',
  'unavailableTimeoutMs',
];
const MAX_PREFIX_BYTES = 256;

const contexts = new WeakMap<object, ClientContext>();

/** @internal */
export function contextOf(client: LockClient): ClientContext {
  const context = contexts.get(client);
  if (!context) throw new TypeError('client must be a LockClient.');
  return context;
}

/** Owns the connections to etcd and the leases. One for each process is usual. */
export class LockClient extends LockEmitter<ClientEvents> implements AsyncDisposable {
  readonly #context: ClientContext;
  #closed: Promise<void> | undefined;

  /** Checks the options, and connects only at first use. */
  constructor(options?: LockClientOptions);
  /** @internal */
  // eslint-disable-next-line @typescript-eslint/unified-signatures -- only one of them is published
  constructor(options: LockClientOptions, backend: Backend);
  constructor(options: LockClientOptions = {}, backend?: Backend) {
    super();
    checkOptions('LockClient', options, OPTIONS);
    const { prefix = 'locks/', holder = `${hostname()}:${process.pid}` } = options;
    const { unavailableTimeoutMs = 15_000 } = options;
    checkText('prefix', prefix, MAX_PREFIX_BYTES);
    checkHolder(holder);
    checkNumber('unavailableTimeoutMs', unavailableTimeoutMs, { min: 1 });
    const { store, clock } = backend ?? { store: new EtcdStore(options), clock: systemClock };
    const requester = new Requester(store, clock, unavailableTimeoutMs);
    this.#context = new ClientContext(this, requester, new Keys(prefix), holder);
    contexts.set(this, this.#context);
  }

  /** Who holds a lock and who waits for it, in queue order. */
  async inspect(name: string, options: RequestOptions = {}): Promise<LockState> {
    return this.#context.inspector.inspect(
      checkText('name', name),
      checkRequestOptions('inspect', options),
    );
  }

  /** Every lock that has a holder or a waiter, read in pages. `timeoutMs` bounds each page. */
  list(options: RequestOptions = {}): AsyncIterableIterator<NamedLockState> {
    return this.#context.inspector.list(checkRequestOptions('list', options));
  }

  /**
   * The runs of a schedule, or of a lock's `runOnce`, newest first and read in pages. `timeoutMs`
   * bounds each page.
   */
  runs(name: LockName, options: RequestOptions = {}): AsyncIterableIterator<RunInfo> {
    return listRuns(this.#context, checkNames(name), checkRequestOptions('runs', options));
  }

  /** Whether `token` holds the lock now. It may not a moment later: only a fence is proof. */
  async isCurrent(name: LockName, token: number, options: RequestOptions = {}): Promise<boolean> {
    checkRequestOptions('isCurrent', options);
    return this.#context.inspector.isCurrent(checkNames(name), checkToken(token), options);
  }

  /** Removes the entry with this token and no other. False where it is already gone. */
  async forceRelease(
    name: LockName,
    token: number,
    options: RequestOptions = {},
  ): Promise<boolean> {
    checkRequestOptions('forceRelease', options);
    return this.#context.inspector.forceRelease(checkNames(name), checkToken(token), options);
  }

  /** Resolves where etcd has a majority and lets this client read its prefix. For a readiness probe. */
  async ping(options: RequestOptions = {}): Promise<void> {
    const { queues, keys } = this.#context;
    await queues.batcher.query(
      [{ op: 'read', key: keys.prefix }],
      checkRequestOptions('ping', options),
    );
  }

  /**
   * Rejects the waiters, gives the holds `graceMs` to end, loses any that are left, and revokes the
   * leases. A second call waits for the first.
   */
  async close(options: CloseOptions = {}): Promise<void> {
    checkOptions('close', options, ['graceMs']);
    const { graceMs = 10_000 } = options;
    checkNumber('graceMs', graceMs, { min: 0 });
    await (this.#closed ??= this.#context.close(graceMs));
  }

  /** Closes the client, with the default grace. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** @internal */
  [inspect.custom](): string {
    const { requester, keys, holder } = this.#context;
    return logForm('LockClient', { hosts: requester.store.hosts, prefix: keys.prefix, holder });
  }
}
limitEvents(LockClient.prototype, [...LOCK_EVENTS, 'connected', 'disconnected']);
