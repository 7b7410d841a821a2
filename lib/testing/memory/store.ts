import { randomUUID } from 'node:crypto';
import type { StoreWithStandby } from '../../lease/heartbeat/heartbeat';
import type { Standby } from '../../lease/heartbeat/standby';
import { KEYS_PER_LEASE, StoreError } from '../../store/store';
import type { GrantedLease, KeepAliveResult, Hint, LeaseId, LeaseState } from '../../store/store';
import type { Txn, TxnResult, WatchRequest } from '../../store/store';
import type { Database } from './database';

/** The store on a database in this process. It sets no timer: leases lapse at the next call. */
export class MemoryStore implements StoreWithStandby {
  readonly hosts = ['memory'];
  readonly clusterId = randomUUID();
  readonly keysPerLease = KEYS_PER_LEASE;
  readonly #database: Database;
  readonly #watches = new Set<() => void>();
  #closed = false;

  constructor(
    database: Database,
    readonly standby?: Standby,
  ) {
    this.#database = database;
  }

  txn(txn: Txn): Promise<TxnResult> {
    return this.#call((database) => database.txn(txn));
  }

  grant(ttlSeconds: number): Promise<GrantedLease> {
    return this.#call(({ leases, term }) => ({ ...leases.grant(ttlSeconds), term }));
  }

  keepAlive(lease: LeaseId): Promise<KeepAliveResult | undefined> {
    return this.#call(({ leases, term }) => (leases.renew(lease) ? { term } : undefined));
  }

  describe(lease: LeaseId): Promise<LeaseState | undefined> {
    return this.#call(({ leases }) => leases.describe(lease));
  }

  revoke(lease: LeaseId): Promise<void> {
    return this.#call((database) => database.revoke(lease));
  }

  watch(request: WatchRequest, hint: Hint): () => void {
    const send: Hint = (...news) => {
      void Promise.resolve().then(() => this.#watches.has(stop) && hint(...news));
    };
    const unwatch = this.#database.watch(request, ({ revision, row }) => send(revision, row.key));
    const stop = () => {
      this.#watches.delete(stop);
      unwatch();
    };
    this.#watches.add(stop);
    if (this.#closed) stop();
    send(this.#database.revision);
    return stop;
  }

  close(): void {
    this.#closed = true;
    for (const stop of this.#watches) stop();
  }

  #call<T>(step: (database: Database) => T): Promise<T> {
    return new Promise((resolve) => {
      if (this.#closed) throw new StoreError('closed', 'the client is closed');
      this.#database.revokeExpired();
      resolve(step(this.#database));
    });
  }
}
