import { expect } from 'chai';
import { Cluster } from 'ioredis';
import { createCluster } from 'redis';
import { type RedisCommand, redisTarget } from '../../../lib/fencing/targets/redis';
import { FencedWriter } from '../../../lib/fencing/writer';
import { rejection, useServer } from '../../support';
import { keepsTheContract } from '../../support/contract';
import { startRedisCluster } from '../../support/servers/redis';

describe('redisTarget on a cluster', () => {
  const cluster = useServer(startRedisCluster);
  const addresses = () => cluster.nodes.map(({ host, port }) => ({ host, port }));

  const DRIVERS = {
    ioredis: async () => new Cluster(addresses()),
    async 'node-redis'() {
      const client = createCluster({ rootNodes: addresses().map((socket) => ({ socket })) });
      await client.connect();
      return client;
    },
  };

  for (const [driver, connect] of Object.entries(DRIVERS)) {
    describe(driver, () => {
      let client: any;
      before(async () => (client = await connect()));
      after(() => client?.disconnect());

      const target = (place: string, through = client) =>
        redisTarget(through, { prefix: `{${place}}:fence:` });
      const input = (place: string, value: string) => [['SET', `{${place}}:value`, value]];

      keepsTheContract<readonly RedisCommand[]>({
        holds: 'many values',
        target,
        input,
        pruning: { target },
        read: async (place) => (await client.get(`{${place}}:value`)) ?? undefined,
        async writePaused({ place, value, open, pause }) {
          let before = async () => {};
          const slowed = (real: any): any =>
            new Proxy(real, {
              get(_, name: string) {
                if (typeof real[name] !== 'function') return real[name];
                if (name === 'withTypeMapping') return (types: object) => slowed(real[name](types));
                return (...args: unknown[]) => before().then(() => real[name](...args));
              },
            });
          const writer = await open(target(place, slowed(client)));
          before = pause;
          return writer.write(input(place, value));
        },
      });

      it("writes keys that have the lock's name as their hash tag, on any node", async () => {
        for (const name of ['a', 'b', 'c']) {
          const writer = await FencedWriter.open({ name, token: 5 }, redisTarget(client));
          await writer.write([['SET', `user:{${name}}`, driver]]);
          expect(await client.get(`user:{${name}}`)).to.equal(driver);
        }
      });

      it('prunes fences on every node, and keeps a floor in the slot of each', async () => {
        const spread = redisTarget(client, { prefix: `${driver}:` });
        const names = [
          'a',
          'b',
          'c',
          'é}{%',
          ...Array.from({ length: 50 }, (_, n) => `order-${n}`),
        ];
        const open = (name: string, token: number) => FencedWriter.open({ name, token }, spread);
        const older = await Promise.all(names.map((name) => open(name, 5)));
        const call = { signal: new AbortController().signal, progress() {} };
        expect(await spread.prune!(6, call)).to.equal(names.length);
        for (const [index, name] of names.entries()) {
          expect(await rejection(older[index]!.write([]))).to.include({ highest: 6 });
          expect(await rejection(open(name, 5))).to.include({ highest: 6 });
          await open(name, 6);
        }
        // 20200 is the lowest number that hashes to the slot of "a".
        expect(await client.exists(`${driver}:%floor{20200}`)).to.equal(1);
      });

      it('gives a reply that is not UTF-8 as its bytes', async () => {
        const writer = await FencedWriter.open({ name: 'bytes', token: 5 }, redisTarget(client));
        const bytes = Buffer.from([0xff]);
        const replies = await writer.write([
          ['SET', '{bytes}', bytes],
          ['GET', '{bytes}'],
        ]);
        expect(replies).to.eql(['OK', bytes]);
      });

      it('writes nothing where a key is in another slot, on the same node or not', async () => {
        const writer = await FencedWriter.open({ name: 'a', token: 5 }, redisTarget(client));
        for (const stray of ['{b}', '{d}']) {
          const error = await rejection(
            writer.write([
              ['SET', '{a}', 1],
              ['SET', stray, 1],
            ]),
          );
          expect(error.message).to.match(/nothing was written.*one hash tag/);
        }
        expect(await client.get('{a}')).to.equal(null);
      });

      it('says that several names need a hash tag in the prefix', async () => {
        const opening = FencedWriter.open({ name: ['a', 'b'], token: 5 }, redisTarget(client));
        expect((await rejection(opening)).message).to.include('a tag in the prefix option');
      });
    });
  }
});
