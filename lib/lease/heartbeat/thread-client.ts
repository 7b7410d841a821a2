import { Batcher } from '../../batch/batcher';
import { systemClock, type Timer } from '../../clock';
import { Requester } from '../../requests/requester';
import { EtcdStore } from '../../store/etcd-store';
import type { EtcdSettings } from '../../store/options';
import { KeptLease } from './kept-lease';
import type { LeaseSnapshot } from './standby';

const CLOSE_AFTER_IDLE_MS = 30_000;

/** In the heartbeat thread: a connection like that of one `LockClient`, and the leases kept over it. */
export class ThreadClient {
  readonly #requester: Requester;
  readonly #batcher: Batcher;
  readonly #leases = new Set<KeptLease>();
  #idleTimer: Timer | undefined;

  constructor(
    settings: EtcdSettings,
    private readonly onClosed: () => void,
  ) {
    const store = new EtcdStore(settings);
    store.listen({
      connected: () => undefined,
      disconnected: () => undefined,
      replaced: () => this.#leases.forEach((lease) => lease.onGone()),
    });
    this.#requester = new Requester(store, systemClock, Infinity);
    this.#batcher = new Batcher(this.#requester);
  }

  async keep(snapshot: LeaseSnapshot, origin: bigint): Promise<void> {
    const now = () => Number(process.hrtime.bigint() - origin) / 1e6;
    const lease = new KeptLease(this.#requester, this.#batcher, snapshot, now);
    this.#idleTimer?.cancel();
    this.#leases.add(lease);
    await lease.keep();
    this.#leases.delete(lease);
    if (this.#leases.size > 0) return;
    this.#idleTimer = systemClock.after(CLOSE_AFTER_IDLE_MS, () => {
      this.#requester.close();
      this.onClosed();
    });
  }
}
