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
import { EtcdStore } from '../store/etcd-store';
import { Requester } from '../requests/requester';
import type { EtcdOptions } from '../store/options';
import type { Store } from '../store/store';
import { ClientContext } from './client-context';
import { LockEmitter } from './events';
import { logForm } from './log-form';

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

const cores = new WeakMap<object, ClientContext>();

/** @internal */
export function contextOf(client: LockClient): ClientContext {
  const core = cores.get(client);
  if (!core) throw new TypeError('client must be a LockClient.');
  return core;
}

/** Owns the connections to etcd and the leases. One for each process is usual. */
export class LockClient extends LockEmitter implements AsyncDisposable {
  readonly #core: ClientContext;
  #closed: Promise<void> | undefined;

  /** Checks the options and does no I/O. */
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
    const link = new Requester(store, clock, unavailableTimeoutMs);
    this.#core = new ClientContext(this, link, new Keys(prefix), holder);
    cores.set(this, this.#core);
  }

  /** Who holds a lock and who waits for it, in queue order. */
  async inspect(name: string): Promise<LockState> {
    return this.#core.inspector.inspect(checkText('name', name));
  }

  /** Every lock that has a holder or a waiter, read in pages. */
  list(): AsyncIterableIterator<NamedLockState> {
    return this.#core.inspector.list();
  }

  /** Whether `token` holds the lock now. It may not a moment later: only a fence is proof. */
  async isCurrent(name: LockName, token: number): Promise<boolean> {
    return this.#core.inspector.isCurrent(checkNames(name), checkToken(token));
  }

  /** Removes the entry with this token and no other. False where it is already gone. */
  async forceRelease(name: LockName, token: number): Promise<boolean> {
    return this.#core.inspector.forceRelease(checkNames(name), checkToken(token));
  }

  /**
   * Rejects the waiters, gives the holds `graceMs` to end, loses any that are left, and revokes the
   * leases. A second call waits for the first.
   */
  async close(options: CloseOptions = {}): Promise<void> {
    checkOptions('close', options, ['graceMs']);
    const { graceMs = 10_000 } = options;
    checkNumber('graceMs', graceMs, { min: 0 });
    await (this.#closed ??= this.#core.close(graceMs));
  }

  /** Closes the client, with the default grace. */
  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }

  /** @internal */
  [inspect.custom](): string {
    const { requester: link, keys, holder } = this.#core;
    return logForm('LockClient', { hosts: link.store.hosts, prefix: keys.prefix, holder });
  }
}
