import { expect } from 'chai';
import { etcdTarget, FencedWriter, fileTarget, Lock, pruneFences } from '../../lib';
import type { Call, LockClient } from '../../lib';
import { contextOf } from '../../lib/locks/client';
import { memoryClient } from '../../lib/testing';
import { rejection, useEtcd } from '../support';
import { enqueue, useClients } from '../support/clients';

describe('pruneFences', () => {
  const etcd = useEtcd();
  const clients = useClients(etcd);
  const floorOnly = { prune: async () => 0 };
  const fenceKeys = () => etcd.keys(`${clients.prefix}%%/fence/`);

  /** Takes a lock, opens the client's etcd target under it, and gives what is left of the hold. */
  const fence = (client: LockClient, name: string) =>
    new Lock(client, name).withLock(async (hold) => {
      await FencedWriter.open(hold, etcdTarget(client));
      return { name, token: hold.token };
    });

  it('removes the fences below the oldest holder, who goes on writing', async () => {
    const client = clients.connect();
    const old = await fence(client, 'order-1');
    await using hold = await new Lock(clients.connect(), 'order-2').acquire();
    const writer = await FencedWriter.open(hold, etcdTarget(client));
    await fence(client, 'order-3');

    expect(await pruneFences(client, etcdTarget(client))).to.eql({ floor: hold.token, removed: 1 });
    expect(await fenceKeys()).to.have.length(2);
    await writer.write([{ put: 'data', value: 'live' }]);
    expect(await rejection(FencedWriter.open(old, etcdTarget(client)))).to.include({
      code: 'FENCED',
    });
    await fence(client, 'order-1');
  });

  it('admits the very next grant where no one holds a lock', async () => {
    const client = clients.connect();
    const { token } = await fence(client, 'job');
    const { floor } = await pruneFences(client, floorOnly);
    expect(floor).to.be.above(token);
    expect((await fence(client, 'job')).token).to.equal(floor);
  });

  it('stays below a waiter, and below a name that sorts before the records', async () => {
    const client = clients.connect();
    const first = await new Lock(client, '!').acquire();
    const lock = new Lock(clients.connect(), '!');
    const { token, granted } = await enqueue(lock, () => lock.acquire());
    await fence(client, 'later');
    expect(await pruneFences(client, floorOnly)).to.include({ floor: first.token });
    await first.release();
    expect(await pruneFences(client, floorOnly)).to.include({ floor: token });
    await (await granted).release();
  });

  for (const prefix of ['a/', 'test-', 'z/', '锁']) {
    it(`lets a holder under the prefix ${prefix} go on writing`, async () => {
      const client = clients.connect();
      await using hold = await new Lock(clients.connect({ prefix }), 'job').acquire();
      const writer = await FencedWriter.open(hold, etcdTarget(client));
      expect(await pruneFences(client, etcdTarget(client))).to.include({ floor: hold.token });
      await writer.write([{ put: 'data', value: 'live' }]);
    });
  }

  it('counts only its own prefix and the ones that it is given', async () => {
    const client = clients.connect();
    const take = (prefix: string) => new Lock(clients.connect({ prefix }), 'job').acquire();
    await take('leaders/');
    const other = await take('other/');
    await using own = await take(clients.prefix);
    const prune = () => pruneFences(client, floorOnly, { prefixes: ['other/'] });
    expect(await prune()).to.include({ floor: other.token });
    await other.release();
    expect(await prune()).to.include({ floor: own.token });
  });

  it("is not held back by another program's keys, nor misses a holder among them", async () => {
    const lease = etcd.client.lease(60, { autoKeepAlive: false });
    const id = await lease.grant();
    const put = (key: Buffer) => ({ request_put: { key, lease: id } });
    // The first page ends among the keys that are not UTF-8, which come just before the holder's.
    const keyOf = (n: number) => Buffer.from(`${n < 950 ? 'a' : 'b\x80'}${n}`, 'latin1');
    for (let start = 0; start < 1100; start += 100) {
      const success = Array.from({ length: 100 }, (_, index) => put(keyOf(start + index)));
      await etcd.client.kv.txn({ success });
    }
    try {
      await using hold = await new Lock(clients.connect({ prefix: 'bé/' }), 'job').acquire();
      expect(await pruneFences(clients.connect(), floorOnly)).to.include({ floor: hold.token });
    } finally {
      await lease.revoke();
    }
  });

  it('is not held back by the records of a longer prefix', async () => {
    const { token } = await fence(clients.connect({ prefix: `${clients.prefix}team/` }), 'job');
    expect((await pruneFences(clients.connect(), floorOnly)).floor).to.be.above(token);
  });

  it('prunes fences of format 1, and leaves one that it cannot read', async () => {
    const client = clients.connect();
    const put = (name: string, value: string) => ({
      request_put: {
        key: Buffer.from(`${clients.prefix}%%/fence/${name}`),
        value: Buffer.from(value),
      },
    });
    await etcd.client.kv.txn({ success: [put('old', '{"format":1,"token":1,"changes":["x"]}')] });
    await etcd.client.kv.txn({ success: [put('later', '{"format":2,"token":1}')] });
    const { floor, removed } = await pruneFences(client, etcdTarget(client));
    expect(removed).to.equal(1);
    expect(await fenceKeys()).to.have.length(1);
    expect(await etcd.client.get(`${clients.prefix}%%/fence-floor/`).string()).to.equal(
      `{"format":1,"token":${floor},"changes":[]}`,
    );
  });

  it('keeps a fence in etcd that is raised between the read of its page and the deletion', async () => {
    const [client, other] = [clients.connect(), clients.connect()];
    await fence(other, 'job');
    const { store } = contextOf(client).requester;
    const send = store.txn.bind(store);
    store.txn = async (txn, failoverMs) => {
      if (txn.success[0]?.op === 'txn') await fence(other, 'job');
      return send(txn, failoverMs);
    };
    expect(await pruneFences(client, etcdTarget(client))).to.include({ removed: 0 });
    expect(await fenceKeys()).to.have.length(1);
  });

  it('works on the client in memory', async () => {
    await using client = memoryClient();
    await fence(client, 'job');
    expect(await pruneFences(client, etcdTarget(client))).to.include({ removed: 1 });
  });

  it('ends at its signal or its timeout, and tells the target', async () => {
    const client = clients.connect();
    const stop = new AbortController();
    let told: AbortSignal | undefined;
    const silent = {
      prune: (_floor: number, call: Call) =>
        new Promise<number>(() => ((told = call.signal), stop.abort('enough'))),
    };
    expect(await rejection(pruneFences(client, silent, { signal: stop.signal }))).to.equal(
      'enough',
    );
    expect(told?.aborted).to.equal(true);
    const error = await rejection(pruneFences(client, silent, { timeoutMs: 10 }));
    expect(error).to.include({ name: 'TimeoutError' });
  });

  it('names a bad argument', async () => {
    const client = clients.connect();
    for (const [words, ...args] of [
      ['needs no pruning', client, fileTarget('report')],
      ['LockClient', floorOnly, floorOnly],
      ['an array', client, floorOnly, { prefixes: 'locks/' }],
      ['Each prefix', client, floorOnly, { prefixes: [client] }],
      ['"timeout"', client, floorOnly, { timeout: 1 }],
    ]) {
      expect((await rejection(Reflect.apply(pruneFences, undefined, args))).message).to.include(
        words,
      );
    }
  });
});

describe('pruneFences, for a user who may read only its prefix', () => {
  const etcd = useEtcd({ auth: true });
  const clients = useClients(etcd);

  it('removes nothing until it is told the prefixes', async () => {
    const client = clients.connect({ auth: await etcd.addUser('app', clients.prefix) });
    const target = etcdTarget(client);
    await new Lock(client, 'job').withLock((hold) => FencedWriter.open(hold, target));
    const error = await rejection(pruneFences(client, target));
    expect(error).to.include({ code: 'LOCK_DENIED' });
    expect(error.message).to.include(`{ prefixes: ["${clients.prefix}"] }`);
    const pruned = await pruneFences(client, target, { prefixes: [clients.prefix] });
    expect(pruned).to.include({ removed: 1 });
  });
});
