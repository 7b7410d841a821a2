import type { Batcher } from '../batch/batcher';
import type { OperationCaller } from '../batch/operation';
import { StoredActivity } from '../lease/activity';
import type { KeyValue } from '../store/store';
import type { Keys } from './keys';

/** The lease that an entry's key names. Undefined for an entry made by another library. */
const leaseHexOf = ({ key }: KeyValue) => /\/([0-9a-f]+)-\d+$/.exec(key)?.[1];

/** What the leases of one queue's entries have recorded of their activity. */
export class QueueActivity {
  private constructor(private readonly byLease: ReadonlyMap<string | undefined, StoredActivity>) {}

  static async read(
    batcher: Batcher,
    keys: Keys,
    entries: readonly KeyValue[],
    caller: OperationCaller,
  ): Promise<QueueActivity> {
    const byLease = new Map<string, StoredActivity>();
    const read = async (hex: string) => {
      const key = keys.internal('activity', hex);
      const record = (await batcher.read([{ op: 'read', key }], caller))?.found[0]?.[0];
      if (record) byLease.set(hex, new StoredActivity(record.value));
    };
    const leases = new Set(entries.flatMap((entry) => leaseHexOf(entry) ?? []));
    await Promise.all(Array.from(leases, read));
    return new QueueActivity(byLease);
  }

  progressAt(entry: KeyValue): Date | undefined {
    const at = this.byLease.get(leaseHexOf(entry))?.of(entry).progressAt;
    return at === undefined ? undefined : new Date(at);
  }

  /** Each waiter of a client reports the same callers, so a client counts once. */
  waitingInMemory(entries: readonly KeyValue[]): number {
    const byClient = new Map<unknown, number>();
    for (const entry of entries) {
      const record = this.byLease.get(leaseHexOf(entry));
      const count = record?.of(entry).inMemory ?? 0;
      byClient.set(record?.client, Math.max(count, byClient.get(record?.client) ?? 0));
    }
    return [...byClient.values()].reduce((sum, count) => sum + count, 0);
  }
}
