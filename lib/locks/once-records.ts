import type { Keys } from '../queue/keys';
import type { Requester } from '../requests/requester';
import { failedAs, type Compare, type LeaseId, type Store } from '../store/store';
import type { LockHold } from './lock-hold';
import { RecordLeases } from './once-leases';

/** The records of completed runs. One counts for as long as its key exists, whatever its value. */
export class Records {
  readonly #leases: RecordLeases;

  constructor(
    private readonly link: Requester,
    private readonly keys: Keys,
    private readonly holder: string,
  ) {
    this.#leases = new RecordLeases(link.clock, keys);
  }

  async has(hold: LockHold, runId: string): Promise<boolean> {
    const key = this.#keyOf(hold, runId);
    const [rows = []] = await this.link.read([{ op: 'read', key }], hold.signal);
    return rows.length > 0;
  }

  /** Resolves to false, having written nothing, where the hold's entry is no longer in etcd. */
  add(hold: LockHold, runId: string, keepMs: number): Promise<boolean> {
    const { token } = hold;
    const key = this.#keyOf(hold, runId);
    const value = JSON.stringify({
      format: 1,
      holder: this.holder,
      token,
      completedAt: Date.now(),
    });
    const when = hold.keys.map((own): Compare => {
      return { key: own, revision: 'create', is: '=', value: token };
    });
    const write = async (store: Store, timeoutMs: number, lease: LeaseId | undefined) => {
      const { succeeded, results } = await store.txn(
        { when, success: [{ op: 'put', key, value, lease }], failure: [{ op: 'read', key }] },
        timeoutMs,
      );
      // An attempt whose reply was lost may have written it while the entry was still there.
      return succeeded || results[0]?.rows[0]?.value === value;
    };
    return this.link.call(async (store, timeoutMs) => {
      const lease = await this.#leases.take(store, keepMs);
      try {
        return await write(store, timeoutMs, lease);
      } catch (error) {
        if (!failedAs(error, 'lease-gone')) throw error;
        this.#leases.forget(keepMs);
        return write(store, timeoutMs, await this.#leases.take(store, keepMs));
      }
    });
  }

  #keyOf({ names }: LockHold, runId: string): string {
    return this.keys.internal('once', ...names, runId);
  }
}
