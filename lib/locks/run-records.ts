import type { Queues } from '../queue/queues';
import { createdAt } from '../store/compares';
import { failedAs, type LeaseId, type Store } from '../store/store';
import { RecordLeases } from './record-leases';

/** The entry on whose existence a record is conditional. */
interface HeldEntry {
  readonly keys: readonly string[];
  readonly token: number;
}

/** The records of completed runs. One counts for as long as its key exists, whatever its value. */
export class RunRecords {
  readonly #leases: RecordLeases;

  constructor(
    private readonly queues: Queues,
    private readonly holder: string,
  ) {
    this.#leases = new RecordLeases(queues.clock, queues.keys);
  }

  /** `names` are those of the lock that makes the run, which can be fewer than its hold's. */
  keyOf(names: readonly string[], runId: string): string {
    return this.queues.keys.internal('once', ...names, runId);
  }

  async has(key: string, signal: AbortSignal): Promise<boolean> {
    const { found } = await this.queues.batcher.query([{ op: 'read', key }], { signal });
    return found.flat().length > 0;
  }

  /** Resolves to false, having written nothing, where the entry is no longer in etcd. */
  add(key: string, { keys, token }: HeldEntry, keepMs: number): Promise<boolean> {
    const value = JSON.stringify({
      format: 1,
      holder: this.holder,
      token,
      completedAt: Date.now(),
    });
    const when = keys.map((own) => createdAt(own, token));
    const write = async (store: Store, failoverMs: number, lease: LeaseId | undefined) => {
      const { succeeded, results } = await store.txn(
        { when, success: [{ op: 'put', key, value, lease }], failure: [{ op: 'read', key }] },
        failoverMs,
      );
      // An attempt whose reply was lost may have written it while the entry was still there.
      return succeeded || results[0]?.rows[0]?.value === value;
    };
    return this.queues.requester.call(async (store, failoverMs) => {
      const lease = await this.#leases.take(store, keepMs);
      try {
        return await write(store, failoverMs, lease);
      } catch (error) {
        if (!failedAs(error, 'lease-gone')) throw error;
        this.#leases.forget(keepMs);
        return write(store, failoverMs, await this.#leases.take(store, keepMs));
      }
    });
  }
}
