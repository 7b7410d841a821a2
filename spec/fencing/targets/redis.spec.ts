import { expect } from 'chai';
import Redis from 'ioredis';
import { createClient } from 'redis';
import { version as nodeRedisVersion } from 'redis/package.json';
import { FencedError, WriteUnknownError } from '../../../lib/errors';
import { type RedisCommand, redisTarget } from '../../../lib/fencing/targets/redis';
import { FencedWriter } from '../../../lib/fencing/writer';
import { rejection, startProxy, type TcpProxy, until, useServer } from '../../support';
import { keepsTheContract } from '../../support/contract';
import { startRedis } from '../../support/servers/redis';

const ignore = () => {};
const set = (key: string, value: string): RedisCommand[] => [['SET', key, value]];

const DRIVERS = {
  async ioredis(port: number, options = {}) {
    const client = new Redis({ host: '127.0.0.1', port, ...options }).on('error', ignore);
    return { client, close: () => client.disconnect() };
  },
  async 'node-redis'(port: number, options = {}) {
    const client = createClient({ socket: { host: '127.0.0.1', port }, ...options });
    await client.on('error', ignore).connect();
    return {
      client,
      close: () => ('destroy' in client ? client.destroy() : (client as any).disconnect()),
    };
  },
};

for (const [driver, start] of Object.entries(DRIVERS)) {
  describe(`redisTarget on ${driver}`, () => {
    const server = useServer(startRedis);
    const name = 'job';
    const hasKeyPrefix = driver === 'ioredis' || parseInt(nodeRedisVersion) >= 6;
    const closers: (() => unknown)[] = [];
    let client: Parameters<typeof redisTarget>[0];
    let admin: Redis;

    async function connect(port = server.port, options = {}) {
      const connected = await start(port, options);
      closers.unshift(connected.close);
      return connected.client;
    }

    async function behindProxy(): Promise<[TcpProxy, typeof client]> {
      const proxy = await startProxy(server.port);
      closers.push(() => proxy.stop());
      return [proxy, await connect(proxy.port)];
    }

    const open = (token = 5, through = client) =>
      FencedWriter.open({ name, token }, redisTarget(through));

    beforeEach(async () => {
      admin = new Redis({ host: server.host, port: server.port });
      await admin.flushall();
      client = await connect();
    });
    afterEach(async () => {
      for (const close of closers.splice(0)) await close();
      admin.disconnect();
    });

    keepsTheContract<readonly RedisCommand[]>({
      holds: 'many values',
      target: () => redisTarget(client),
      input: set,
      read: async (place) => (await admin.get(place)) ?? undefined,
      pruning: { target: (place) => redisTarget(client, { prefix: `${place}[*]:` }) },
      async writePaused({ place, value, open, pause }) {
        const [proxy, distant] = await behindProxy();
        const writer = await open(redisTarget(distant));
        proxy.hold('up');
        await Promise.all([writer.write(set(place, value)), pause().then(() => proxy.release())]);
      },
      async writeLosingReply({ place, value, open, pause }) {
        const [proxy, distant] = await behindProxy();
        const writer = await open(redisTarget(distant));
        proxy.swallow('down');
        await Promise.all([writer.write(set(place, value)), pause().then(() => proxy.heal())]);
      },
    });

    it("resolves to the commands' replies, and keeps text and bytes as they are", async () => {
      const writer = await open();
      const bytes = new Uint8Array([9, 0, 255]).subarray(1);
      const replies = await writer.write([
        ['SET', 'bytes', bytes],
        ['GET', 'absent'],
        ['INCRBY', 'count', 2n],
        ['RPUSH', 'list', "]] ') --\r\n", 1.5],
        ['LRANGE', 'list', 0, -1],
        ['PUBLISH', 'news', 'done'],
      ]);
      expect(replies).to.eql(['OK', null, 2, 2, ["]] ') --\r\n", '1.5'], 0]);
      expect(await admin.getBuffer('bytes')).to.eql(Buffer.from([0, 255]));
      expect(await writer.write([])).to.eql([]);
    });

    it('takes one round trip to open and one to write', async () => {
      const [proxy, distant] = await behindProxy();
      await open(3, distant);
      let requests = 0;
      proxy.connections[0]!.client.on('data', () => requests++);
      await (await open(5, distant)).write([...set('a', '1'), ...set('b', '2')]);
      expect(requests).to.equal(2);
    });

    it('stores a hash of format 1 that never expires, and a receipt that does', async () => {
      const key = 'lock-fence:{a%7D%25}';
      const target = redisTarget(client);
      await admin.hset(key, { format: '1', token: '42' });
      const refusal = await rejection(FencedWriter.open({ name: 'a}%', token: 41 }, target));
      expect(refusal).to.include({ highest: 42 });
      await FencedWriter.open({ name: 'a}%', token: 2 ** 53 - 1 }, target);
      const { writers, ...fence } = await admin.hgetall(key);
      expect(fence).to.eql({ format: '1', token: '9007199254740991' });
      expect(writers).to.match(/^[\w-]{12}=0 $/);
      expect(await admin.pttl(key)).to.equal(-1);
      const [receipt] = await admin.keys(`${key}:*`);
      expect(await admin.hkeys(receipt!)).to.have.members(['sequence', 'answer']);
      expect(await admin.pttl(receipt!)).to.be.within(1, 60_000);
    });

    it('refuses a fence of a later format, and a key that holds something else', async () => {
      await admin.hset('lock-fence:{job}', { format: '2', token: '1' });
      expect((await rejection(open())).message).to.include('later release');
      await admin.set('lock-fence:{job}', 'mine');
      expect((await rejection(open())).message).to.include('later release');
    });

    it('refuses a write whose fence is gone, and does not make it anew', async () => {
      const older = await open(5);
      await open(7);
      await admin.del('lock-fence:{job}');
      for (const attempt of ['first', 'second']) {
        expect((await rejection(older.write(set('a', attempt)))).message).to.include('is gone');
      }
      expect(await admin.exists('a', 'lock-fence:{job}')).to.equal(0);
    });

    it('raises a fence again that a failover has taken back', async () => {
      const [older, newer] = [await open(5), await open(7)];
      await admin.hset('lock-fence:{job}', 'token', 5);
      await newer.write(set('a', 'newer'));
      expect(await rejection(older.write(set('a', 'older')))).to.be.instanceOf(FencedError);
    });

    it('loads its script again once Redis has forgotten it', async () => {
      const writer = await open();
      await admin.script('FLUSH');
      expect(await writer.write([['INCR', 'count']])).to.eql([1]);
    });

    it('applies a write once where its reply is lost', async () => {
      const [proxy, distant] = await behindProxy();
      const writer = await open(5, distant);
      proxy.swallow('down');
      const outcome = writer.write([['INCR', 'count']]).catch((error) => error);
      await until(() => admin.exists('count'));
      proxy.heal();
      if (driver === 'ioredis') expect(await outcome).to.eql([1]);
      else expect(await outcome).to.be.instanceOf(WriteUnknownError);
      expect(await writer.write([['INCR', 'count']])).to.eql([2]);
    });

    const evictReceipts = async () => admin.del(await admin.keys('lock-fence:{job}:*'));

    it('runs the writes of a server that evicts their receipts', async () => {
      const writer = await open();
      const used = Number(/used_memory:(\d+)/.exec(await admin.info('memory'))![1]);
      await admin.config('SET', 'maxmemory-policy', 'volatile-lru', 'maxmemory', used + 2 ** 20);
      try {
        for (let count = 1; count <= 3; count++) {
          await until(
            async () => {
              await admin.set(`cache:${Math.random()}`, 'x'.repeat(20_000), 'EX', 600);
              return (await admin.keys('lock-fence:{job}:*')).length === 0;
            },
            { intervalMs: 0 },
          );
          expect(await writer.write([['INCR', 'count']])).to.eql([count]);
        }
      } finally {
        await admin.config('SET', 'maxmemory-policy', 'noeviction', 'maxmemory', 0);
      }
    });

    it('runs a write once where its reply is lost and its receipt evicted', async () => {
      const [proxy, distant] = await behindProxy();
      const writer = await open(5, distant);
      proxy.swallow('down');
      const outcome = rejection(writer.write([['INCR', 'count']]));
      await until(() => admin.exists('count'));
      await evictReceipts();
      proxy.heal();
      expect(await outcome).to.be.instanceOf(WriteUnknownError);
      expect(await admin.get('count')).to.equal('1');
    });

    it('does not let a write whose outcome is unknown land after the next', async () => {
      let arrive: (() => Promise<unknown>) | undefined;
      const lossy = {
        eval: admin.eval.bind(admin) as any,
        async evalsha(sha: string, count: number, words: (string | Buffer)[]) {
          if (!words.includes('delayed')) return admin.evalsha(sha, count, ...words);
          arrive = () => admin.evalsha(sha, count, ...words);
          throw new Error('The connection was reset.');
        },
      };
      const writer = await open(5, lossy);
      await rejection(writer.write(set('a', 'delayed')));
      await writer.write(set('a', 'next'));
      await arrive!();
      expect(await admin.get('a')).to.equal('next');
    });

    it('gives a reply that is not UTF-8 as its bytes', async () => {
      const writer = await open();
      const bytes = Buffer.from([0xff, 0, 0xc3]);
      const replies = await writer.write([
        ['RPUSH', 'list', bytes, '\ufeffé'],
        ['LRANGE', 'list', 0, -1],
      ]);
      expect(replies).to.eql([2, [bytes, '\ufeffé']]);
    });

    describe('after a restart from a snapshot', () => {
      const signal = new AbortController().signal;
      const openWith = async (confirmHeld: () => Promise<void>) => {
        const call = { signal, progress: ignore, confirmHeld };
        const write = await redisTarget(client).open({ names: [name], token: 5 }, call);
        return (value: string) => write(set('a', value), call);
      };
      async function restart() {
        admin.on('error', ignore);
        await server.restart();
        await until(() => admin.ping());
        await until(() => FencedWriter.open({ name: 'ping', token: 1 }, redisTarget(client)));
      }

      it('refuses an open writer whose successor it has forgotten', async () => {
        const older = await open(5);
        await admin.save();
        await open(7);
        await restart();
        expect(await admin.hget('lock-fence:{job}', 'token')).to.equal('5');
        for (const attempt of ['first', 'second']) {
          expect(await rejection(older.write(set('a', attempt)))).to.include({
            code: 'FENCE_DAMAGED',
          });
        }
        expect(await admin.exists('a')).to.equal(0);
      });

      it('refuses a hold that etcd does not confirm', async () => {
        const loss = new Error('The hold was lost.');
        const write = await openWith(() => Promise.reject(loss));
        await admin.save();
        await restart();
        expect(await rejection(write('late'))).to.equal(loss);
        expect(await admin.exists('a')).to.equal(0);
      });

      it('lets a hold that etcd confirms go on, though its own raise was forgotten', async () => {
        await open(3);
        await admin.save();
        let confirmations = 0;
        const write = await openWith(async () => void confirmations++);
        await restart();
        await write('one');
        await write('two');
        expect([await admin.get('a'), confirmations]).to.eql(['two', 1]);
        expect(await rejection(open(3))).to.include({ highest: 5 });
      });
    });

    it('prunes its own fences only, in pages, under a keyPrefix', async () => {
      const fence = { format: '1', token: '5' };
      const fill = admin.pipeline();
      for (let n = 0; n < 2000; n++) fill.hset(`lock-fence:{${n}}`, fence);
      const strangers = ['lock-fence:{a}:{b}', 'other:{a}', 'app:lock-fence:{a}'];
      for (const key of strangers) fill.hset(key, fence);
      await fill
        .set('lock-fence:{text}', 'mine')
        .hset('lock-fence:{later}', 'format', 2, 'token', 5)
        .exec();
      const call = { signal: new AbortController().signal, progress: ignore };
      expect(await redisTarget(client).prune!(6, call)).to.equal(2000);
      expect(await admin.hgetall('lock-fence:%floor')).to.eql({ format: '1', token: '6' });
      expect(await admin.dbsize()).to.equal(6);
      if (!hasKeyPrefix) return;
      const prefixed = await connect(server.port, { keyPrefix: 'app:' });
      expect(await redisTarget(prefixed).prune!(7, call)).to.equal(1);
      expect(await rejection(open(5, prefixed))).to.include({ highest: 7 });
    });

    it('runs no write of which it has no trace, since that may be a second copy', async () => {
      const writer = await open();
      for (let others = 0; others < 16; others++) await open();
      await evictReceipts();
      const write = () => writer.write([['INCR', 'count']]);
      expect(await rejection(write())).to.be.instanceOf(WriteUnknownError);
      expect(await write()).to.eql([1]);
    });

    it('gives up on a silent server soon after the hold is lost', async () => {
      const [proxy, distant] = await behindProxy();
      const loss = new AbortController();
      const call = { signal: loss.signal, progress: ignore };
      const write = await redisTarget(distant).open({ names: [name], token: 5 }, call);
      proxy.hold();
      const outcome = rejection(write(set('a', '1'), call));
      loss.abort();
      expect(await outcome).to.be.instanceOf(WriteUnknownError);
    });

    it('writes nothing where any command is unknown or lacks arguments', async () => {
      const writer = await open();
      for (const command of [
        ['STE', 'b', '2'],
        ['SET', 'b'],
      ]) {
        const error = await rejection(writer.write([...set('a', '1'), command]));
        expect(error.message).to.include('refused command 2, and nothing was written');
      }
      expect(await admin.exists('a')).to.equal(0);
    });

    it('says how far a write got where a command fails, as scripts do not roll back', async () => {
      const writer = await open();
      const error = await rejection(
        writer.write([...set('a', 'x'), ['INCR', 'a'], ...set('b', 'x')]),
      );
      expect(error).to.be.instanceOf(WriteUnknownError);
      expect(error.message).to.match(/command 2 failed.*not an integer/);
      expect(await admin.mget('a', 'b')).to.eql(['x', null]);
    });

    it('writes nothing to a full server, and says so', async () => {
      const writer = await open();
      await admin.config('SET', 'maxmemory', 1);
      const error = await rejection(writer.write(set('a', '1')));
      await admin.config('SET', 'maxmemory', 0);
      expect(error.message).to.match(/nothing was written.*OOM/);
    });

    it("puts the client's keyPrefix before keys, and not before a value that equals one", async function () {
      if (!hasKeyPrefix) this.skip();
      const writer = await open(5, await connect(server.port, { keyPrefix: 'app:' }));
      await writer.write([['MSET', 'a', 'b', 'b', 'a']]);
      expect(await admin.mget('app:a', 'app:b')).to.eql(['b', 'a']);
      expect(await admin.exists('app:lock-fence:{job}')).to.equal(1);
    });

    it('needs only the published permissions', async () => {
      const commands = '+eval +evalsha +hmget +hset +pexpire +exists +command|getkeys +set +info';
      const rules = `on >secret ~lock-fence:* ~mine:* ${commands}`.split(' ');
      await admin.call('ACL', 'SETUSER', 'limited', ...rules);
      const limited = await connect(server.port, { username: 'limited', password: 'secret' });
      const writer = await open(5, limited);
      expect(await writer.write(set('mine:a', '1'))).to.eql(['OK']);
      await rejection(writer.write([...set('mine:a', '2'), ...set('theirs', '2')]));
      expect(await admin.get('mine:a')).to.equal('1');
    });

    it('works for a user who may not run INFO', async () => {
      await admin.call('ACL', 'SETUSER', 'blind', ...'on >secret ~* +@all -info'.split(' '));
      const login = { username: 'blind', password: 'secret', enableReadyCheck: false };
      const writer = await open(5, await connect(server.port, login));
      expect(await writer.write(set('a', '1'))).to.eql(['OK']);
    });

    it('takes a write at its limits, and refuses one beyond them', async () => {
      const writer = await open();
      const push = (words: number) => ['RPUSH', 'list', ...Array(words - 2).fill('x')];
      await writer.write([push(7000), push(7000), push(6000)]);
      await writer.write(Array(10_000).fill(['INCR', 'count']));
      for (const commands of [
        [push(7001)],
        Array(3).fill(push(7000)),
        [[]],
        [['select', 1]],
        [['MULTI']],
      ]) {
        expect(await rejection(writer.write(commands))).to.be.instanceOf(RangeError);
      }
    });

    it('refuses what is not a client, a list of commands or a known option', async () => {
      expect(() => redisTarget('localhost' as any)).to.throw(TypeError, 'ioredis or node-redis');
      expect(() => redisTarget(client, { prefx: 'a' } as any)).to.throw(TypeError, 'prefx');
      const writer = await open();
      for (const commands of [
        'SET a 1',
        ['SET', 'a', 1],
        [['SET', 'a', {}]],
        [['SET', 'a', NaN]],
      ]) {
        expect(await rejection(writer.write(commands as any))).to.be.instanceOf(TypeError);
      }
    });
  });
}
