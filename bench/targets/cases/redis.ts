import { randomBytes } from 'node:crypto';
import { Redis } from 'ioredis';
import { FencedWriter } from '../../../lib';
import { redisTarget } from '../../../lib/fencing/targets/redis';
import { startRedis } from '../../../spec/support/servers/redis';
import type { Cases } from '../case';

const WRITES = [
  { title: '1 key of 100 B', keys: 1, bytes: 100 },
  { title: '100 keys of 100 B', keys: 100, bytes: 100 },
  { title: '1 key of 1 MiB', keys: 1, bytes: 2 ** 20 },
];

/** The unfenced write is one `SET`, or several between `MULTI` and `EXEC`, sent by ioredis. */
export const cases: Cases = async function* () {
  const server = await startRedis();
  const redis = new Redis(server.port, server.host);
  try {
    const target = redisTarget(redis);
    const writer = await FencedWriter.open({ name: 'bench', token: 1 }, target);
    for (const { title, keys, bytes } of WRITES) {
      const value = randomBytes(bytes);
      const commands = Array.from({ length: keys }, (_, index) => ['set', `key:${index}`, value]);
      yield {
        title,
        unfenced: () => (keys > 1 ? redis.multi(commands).exec() : redis.set('key:0', value)),
        fenced: () => writer.write(commands),
      };
    }

    let token = 0;
    yield {
      title: 'a takeover, beside one SET',
      unfenced: () => redis.set('token', token),
      fenced: () => FencedWriter.open({ name: 'taken', token: ++token }, target),
    };
  } finally {
    redis.disconnect();
    await server.stop();
  }
};
