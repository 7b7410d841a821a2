import { EtcdStore } from '../../store/etcd-store';
import type { Store } from '../../store/store';
import type { Standby } from './standby';
import { ThreadStandby } from './thread';

/** A lease, as the heartbeat sees it. */
export interface Delegable {
  /** @param stepMs - For how long the caller is about to block the event loop, if it knows. */
  delegateIfBlocked(stepMs?: number): void;
}

/** A store that is not etcd can bring a standby of its own. */
export interface StoreWithStandby extends Store {
  readonly standby?: Standby | undefined;
}

const CHECK_EVERY_MS = 50;

/** The leases with members, of every client. They share one event loop, so one block stops them all. */
const leases = new Set<Delegable>();

/** Notices from inside a blocked event loop that leases need renewing, and has them delegated. */
export class Heartbeat {
  readonly standby: Standby | undefined;
  #checkAt = -Infinity;

  constructor(store: StoreWithStandby) {
    this.standby = store instanceof EtcdStore ? new ThreadStandby(store) : store.standby;
  }

  add(lease: Delegable): void {
    if (this.standby) leases.add(lease);
  }

  remove(lease: Delegable): void {
    leases.delete(lease);
  }

  /** Called for every report of progress, so it is one comparison as a rule. */
  onProgress(now: number): void {
    if (now < this.#checkAt) return;
    this.#checkAt = now + CHECK_EVERY_MS;
    for (const lease of leases) lease.delegateIfBlocked();
  }

  beforeBlocking(stepMs: number): void {
    for (const lease of leases) lease.delegateIfBlocked(stepMs);
  }
}
