import { once } from 'node:events';
import { type Hold, Partitions } from 'etcd-fenced-lock';
import { PARTITION_COUNT, PARTITIONS, PROBE_EVERY_MS, TTL_MS } from '../plan';
import { client, job, record, witness } from './context';

const partitions = new Partitions(client, PARTITIONS, { count: PARTITION_COUNT, ttlMs: TTL_MS });

/** Is a worker of the group until `signal` aborts, and keeps recording what it owns. */
export async function ownPartitions(signal: AbortSignal): Promise<void> {
  const holds = new Map<Hold, number>();
  const timer = setInterval(() => {
    const owned = [...holds].filter(([hold]) => !hold.signal.aborted);
    record({ is: 'share', worker: job.worker, partitions: owned.map(([, number]) => number) });
  }, PROBE_EVERY_MS);

  async function own(hold: Hold, partition: number): Promise<void> {
    holds.set(hold, partition);
    await witness(hold, 'exclusive', async () => hold.signal.aborted || once(hold.signal, 'abort'));
    holds.delete(hold);
  }
  await partitions.run(own, { signal }).finally(() => clearInterval(timer));
}
