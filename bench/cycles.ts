// Lock, do nothing, unlock: the cost of the lock itself, beside its peers.
import { startRedis } from '../spec/support/servers/redis';
import { buildGoMutex, Contender, GO, optional, OURS } from './peers/contender';
import type { ContenderName } from './peers/contender';
import { interleave, printSamples, withEtcd, type Sample } from './support';

const ROUND_MS = 1000;

/** Each contender's figures, by the number of workers. */
export type Cycles = Record<number, Record<string, Sample>>;

export async function cycles(
  members: number,
  { newNames = false, workerCounts = [256, 16, 1] } = {},
): Promise<Cycles> {
  const go = await optional(GO, buildGoMutex);
  const redis = await optional('Redlock and redis-semaphore', startRedis);
  const results: Cycles = {};
  for (const workers of workerCounts) {
    await withEtcd({ members }, async (etcd) => {
      const hosts = etcd.hosts.join();
      const redisUrl = redis && `redis://${redis.host}:${redis.port}`;
      const addresses: [ContenderName, string | undefined][] = [
        [OURS, hosts],
        [GO, go && hosts],
        ['etcd3 lock', hosts],
        ['bare put and delete', hosts],
        ['Redlock', redisUrl],
        ['redis-semaphore', redisUrl],
      ];
      const contenders = addresses.flatMap(([name, address]) =>
        address ? [[name, new Contender(name, address)] as const] : [],
      );
      // The compiler goes by the number of calls, of which one caller makes few in a round.
      const warmUp = { name: 'w', newNames, workers, ms: (workers === 1 ? 10 : 2) * ROUND_MS };
      for (const [, contender] of contenders) await contender.run(warmUp);
      const job = { name: 'lock', newNames, workers, ms: ROUND_MS };
      const runs = contenders.map(([name, contender]) => [name, () => contender.run(job)]);
      results[workers] = await interleave(Object.fromEntries(runs));
      for (const [, contender] of contenders) await contender.stop();
      printSamples(`Cycles: ${workers} workers, ${members}-member etcd`, results[workers]);
    });
  }
  await redis?.stop();
  return results;
}
