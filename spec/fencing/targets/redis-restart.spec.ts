import { expect } from 'chai';
import Redis from 'ioredis';
import { FencedWriter, Lock } from '../../../lib';
import { redisTarget } from '../../../lib/fencing/targets/redis';
import { contextOf } from '../../../lib/locks/client';
import { rejection, useEtcd, useServer } from '../../support';
import { useClients } from '../../support/clients';
import { startRedis } from '../../support/servers/redis';

describe('a hold that writes to Redis across a restart from a snapshot', () => {
  const clients = useClients(useEtcd());
  const server = useServer(startRedis);
  let redis: Redis;
  beforeEach(() => void (redis = new Redis(server.port, server.host).on('error', () => {})));
  afterEach(() => redis.disconnect());

  it('goes on where it is still held', async () => {
    await new Lock(clients.connect(), 'healthy').withLock(async (hold) => {
      const writer = await FencedWriter.open(hold, redisTarget(redis));
      await redis.save();
      await server.restart();
      expect(await writer.write([['INCR', 'healthy']])).to.eql([1]);
    });
  });

  it('is refused where it was replaced, though it has not heard of that', async () => {
    const [deaf, other] = [clients.connect(), clients.connect()];
    contextOf(deaf).requester.store.watch = () => () => {};
    await using hold = await new Lock(deaf, 'job', { ttlMs: 600_000 }).acquire();
    const writer = await FencedWriter.open(hold, redisTarget(redis));
    await redis.save();
    await other.forceRelease('job', hold.token);
    await new Lock(other, 'job').withLock((next) => FencedWriter.open(next, redisTarget(redis)));
    await server.restart();

    expect(hold.held).to.equal(true);
    expect(await rejection(writer.write([['INCR', 'late']]))).to.include({ reason: 'revoked' });
    expect(await redis.exists('late')).to.equal(0);
  });
});
