import { expect } from 'chai';
import { Lock, LockClosedError } from '../../lib';
import { PAGE_KEYS } from '../../lib/queue/inspect';
import { rejection, startScript, until, useEtcd } from '../support';
import { aborted, next, useClients } from '../support/clients';

describe('LockClient', () => {
  const etcd = useEtcd();
  const clients = useClients(etcd);

  it('shows who holds a lock and who waits, in queue order', async () => {
    const before = new Date();
    const hold = await new Lock(clients.connect({ holder: 'a' }), 'job').acquire();
    const client = clients.connect({ holder: 'b' });
    const run = new Lock(client, 'job').withLock(() => undefined);
    const { token } = await next(client, 'queued');

    const { holders, waiters } = await client.inspect('job');
    expect([holders.length, waiters.length]).to.eql([1, 1]);
    expect(holders[0]).to.include({ holder: 'a', token: hold.token, mode: 'exclusive' });
    expect(holders[0]!.queuedAt).to.be.within(before, new Date());
    expect(waiters[0]).to.include({ holder: 'b', token });
    expect(await client.inspect('other')).to.eql({ holders: [], waiters: [] });
    expect(await client.isCurrent('job', hold.token)).to.equal(true);
    expect(await client.isCurrent('job', token)).to.equal(false);
    await hold.release();
    await run;
    expect(await client.isCurrent('job', hold.token)).to.equal(false);
  });

  it('lists every lock once and whole, across pages, and none of its own records', async () => {
    const client = clients.connect();
    const many = Array.from({ length: PAGE_KEYS - 4 }, (_, i) => `n${i}`);
    // The first page after the library's own records ends between the holder of `nn` and its waiter.
    const names = ['!', '%', '%%', 'a/b', ...many, 'nn', 'z'];
    await etcd.client.put(`${clients.prefix}%%/fence/x`).value('1');
    await etcd.client.put(`${clients.prefix}no-queue`).value('1');
    const holds = await Promise.all(names.map((name) => new Lock(client, name).acquire()));
    await etcd.client.put(`${clients.prefix}nn/waiter`).value('');
    const listed = [];
    for await (const { name, holders, waiters } of client.list()) {
      listed.push(`${name} ${holders[0]!.token} ${waiters.length}`);
    }
    const expected = holds.map(({ name, token }) => `${name} ${token} ${name === 'nn' ? 1 : 0}`);
    expect(listed.sort()).to.eql(expected.sort());
    await Promise.all(holds.map((hold) => hold.release()));
  });

  it('lists on past a whole page of keys that are in no queue', async () => {
    const put = (index: number) => ({
      request_put: { key: Buffer.from(`${clients.prefix}other-${index}`) },
    });
    for (let from = 0; from < PAGE_KEYS; from += 100) {
      await etcd.client.kv.txn({
        success: Array.from({ length: 100 }, (_, index) => put(from + index)),
      });
    }
    const client = clients.connect();
    await new Lock(client, 'z').withLock(async () => {
      const names = [];
      for await (const { name } of client.list()) names.push(name);
      expect(names).to.eql(['z']);
    });
  });

  it('removes by force the entry with the given token, and no other', async () => {
    const client = clients.connect();
    const lock = new Lock(client, 'job');
    const first = await lock.acquire();
    const waiting = lock.acquire();
    await next(lock, 'queued');
    expect(await client.forceRelease('job', first.token)).to.equal(true);
    const second = await waiting;
    expect(await client.forceRelease('job', first.token)).to.equal(false);
    await first.release();
    expect(await client.isCurrent('job', second.token)).to.equal(true);
    await second.release();
  });

  describe('close', () => {
    it('rejects waiters at once, lets a hold end as usual, and revokes the lease', async () => {
      const client = clients.connect();
      const lock = new Lock(client, 'job');
      const hold = await lock.acquire();
      const lease = BigInt(`0x${/([\da-f]+)-0$/.exec((await clients.keys())[0]!)![1]}`);
      const waiter = rejection(lock.acquire());
      await next(lock, 'queued');

      const closed = client.close();
      expect(await waiter).to.be.instanceOf(LockClosedError);
      expect(await rejection(lock.tryAcquire())).to.be.instanceOf(LockClosedError);
      expect(await client.isCurrent('job', hold.token)).to.equal(true);
      await hold.release();
      await Promise.all([closed, client.close()]);
      expect(hold.signal.aborted).to.equal(false);
      expect((await etcd.client.leaseClient.leaseTimeToLive({ ID: `${lease}` })).TTL).to.equal(
        '-1',
      );
      expect(await rejection(client.inspect('job'))).to.be.instanceOf(LockClosedError);
    });

    it('loses a hold that outlasts the grace, and keeps its entry while it winds down', async () => {
      const client = clients.connect();
      const hold = await new Lock(client, 'job', { ttlMs: 6000 }).acquire();
      const closed = client.close({ graceMs: 10 });
      expect(await aborted(hold.signal)).to.include({ reason: 'closed' });
      expect(await clients.keys()).to.have.length(1);
      await closed;
      expect(await clients.keys()).to.eql([]);
    });

    it('is not needed for a process to exit', async () => {
      const env = { ETCD_ENDPOINTS: ` http://${etcd.hosts[0]}/, ` };
      const child = startScript(require.resolve('./unclosed'), [clients.prefix], { env });
      expect(await child.succeeded()).to.equal('done');
      // The lease is good for an hour, so no timer of it can have held the process.
      await until(async () => (await clients.keys()).length === 0);
    });
  });
});
