// For a million: FENCES=1000000 npm test -- spec/fencing/prune-many.spec.ts
import { expect } from 'chai';
import Redis, { Cluster } from 'ioredis';
import { etcdTarget, FencedWriter, Lock, pruneFences, type Target } from '../../lib';
import { redisTarget } from '../../lib/fencing/targets/redis';
import { rejection, useEtcd, useServer } from '../support';
import { useClients } from '../support/clients';
import { startRedis, startRedisCluster } from '../support/servers/redis';

/** More than one page of each store. */
const FENCES = Number(process.env.FENCES ?? 10_100);
const BATCH = 100;

describe(`pruneFences, given ${FENCES} fences as release 0.1 wrote them`, function () {
  this.timeout(60_000 + FENCES);
  const etcd = useEtcd();
  const clients = useClients(etcd);

  /** Stores the fences with token 1, and prunes them while three holders keep taking old names. */
  async function pruneBesideWriters(
    target: Target<never[], unknown>,
    store: (names: string[]) => Promise<unknown>,
  ): Promise<void> {
    for (let start = 0; start < FENCES; start += BATCH) {
      await store(Array.from({ length: BATCH }, (_, index) => `order-${start + index}`));
    }
    const client = clients.connect();
    const taken = new Map<string, number>();
    let pruning = true;
    const work = async (first: number) => {
      for (let order = first; pruning; order += 3) {
        await new Lock(client, `order-${order}`).withLock(async (hold) => {
          taken.set(hold.name, hold.token);
          await (await FencedWriter.open(hold, target)).write([]);
        });
      }
    };
    const pruned = pruneFences(client, target).finally(() => (pruning = false));
    const [{ removed }] = await Promise.all([pruned, ...[0, 1, 2].map(work)]);

    expect(removed).to.be.within(FENCES - taken.size, FENCES);
    for (const [name, token] of [...taken, [`order-${FENCES - 1}`, 2] as const]) {
      const refusal = await rejection(FencedWriter.open({ name, token: token - 1 }, target));
      expect(refusal).to.include({ code: 'FENCED' });
    }
    expect((await pruneFences(client, target)).removed).to.be.within(1, taken.size);
  }

  it('prunes etcd beside live writers', async () => {
    const value = Buffer.from('{"format":1,"token":1,"changes":["AAAAAAAAAAAA"]}');
    const put = (name: string) => ({
      request_put: { key: Buffer.from(`${clients.prefix}%%/fence/${name}`), value },
    });
    await pruneBesideWriters(etcdTarget(clients.connect()), (names) =>
      etcd.client.kv.txn({ success: names.map(put) }),
    );
    expect(await etcd.keys(`${clients.prefix}%%/fence/`)).to.eql([]);
  });

  async function pruneRedis(redis: Redis | Cluster): Promise<void> {
    const put = (name: string) => redis.hset(`lock-fence:{${name}}`, 'format', 1, 'token', 1);
    try {
      await pruneBesideWriters(redisTarget(redis), (names) => Promise.all(names.map(put)));
      for (const node of redis instanceof Cluster ? redis.nodes('master') : [redis]) {
        expect(await node.keys('lock-fence:{*}')).to.eql([]);
      }
    } finally {
      redis.disconnect();
    }
  }

  describe('in Redis', () => {
    const server = useServer(startRedis);
    it('prunes beside live writers', () => pruneRedis(new Redis(server.port, server.host)));
  });

  describe('in a Redis cluster', () => {
    const cluster = useServer(startRedisCluster);
    it('prunes beside live writers', () =>
      pruneRedis(new Cluster(cluster.nodes.map(({ host, port }) => ({ host, port })))));
  });
});
