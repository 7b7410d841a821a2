import { expect } from 'chai';
import { setTimeout as sleep } from 'node:timers/promises';
import { etcdTarget, FencedWriter, Lock, LockClient, Semaphore } from '../../lib';
import { systemClock } from '../../lib/clock';
import { EtcdStore } from '../../lib/store/etcd-store';
import { rejection, until, useEtcd } from '../support';
import { enqueue, useClients } from '../support/clients';

describe('Semaphore', () => {
  const etcd = useEtcd();
  const clients = useClients(etcd);
  const semaphoreOf = (permits: number) => new Semaphore(clients.connect(), 'pool', { permits });

  for (const leaver of [0, 1, 2]) {
    it(`passes the permit of holder ${leaver + 1} of 3 to the first waiter, and to no other`, async () => {
      const [ours, theirs] = [semaphoreOf(3), semaphoreOf(3)];
      const holds = [await ours.acquire(), await theirs.acquire(), await ours.acquire()];
      const first = await enqueue(ours, () => ours.acquire());
      const second = await enqueue(theirs, () => theirs.acquire());

      await holds[leaver]!.release();
      holds.push(await first.granted);
      expect(await Promise.race([second.granted, sleep(100, 'waits')])).to.equal('waits');
      await holds[3]!.release();
      holds.push(await second.granted);
      await Promise.all(holds.map((hold) => hold.release()));
    });
  }

  it('uses every permit and no more, in a crowd', async () => {
    const semaphores = [semaphoreOf(5), semaphoreOf(5), semaphoreOf(5)];
    let [inside, most] = [0, 0];
    const run = (i: number) =>
      semaphores[i % 3]!.withPermit(async () => {
        most = Math.max(most, ++inside);
        await until(() => most >= 5);
        await sleep(i % 7);
        inside--;
      });
    await Promise.all(Array.from({ length: 200 }, (_, i) => run(i)));
    expect(most).to.equal(5);
    expect(await clients.keys()).to.eql([]);
  });

  it('fills more permits than a client keeps waiters in etcd', async () => {
    const semaphore = semaphoreOf(40);
    const holds = await Promise.all(Array.from({ length: 40 }, () => semaphore.acquire()));
    expect(await semaphore.tryAcquire()).to.equal(null);
    await Promise.all(holds.map((hold) => hold.release()));
  });

  it('shares one watch among the many holders that a waiter follows, and hears of each', async () => {
    const watchers = async () => (await etcd.metrics()).watchers;
    await until(async () => (await watchers()) === 0);
    const holder = (index: number) => `${clients.prefix}pool/1-${index}`;
    const occupy = (index: number) =>
      etcd.client.put(holder(index)).value('{"mode":"semaphore","permits":100}');
    for (let index = 0; index < 100; index++) await occupy(index);
    // Its clock stands still, so it never reads again unless it is told to.
    const clock = { ...systemClock, now: () => 0 };
    await using client = new LockClient(
      { prefix: clients.prefix },
      { store: new EtcdStore(etcd.options), clock },
    );
    const semaphore = new Semaphore(client, 'pool', { permits: 100, ttlMs: 600_000 });
    for (const index of [0, 50, 99]) {
      const { granted } = await enqueue(semaphore, () => semaphore.withPermit(() => undefined));
      await until(async () => (await watchers()) >= 33);
      await sleep(100);
      expect(await watchers()).to.be.below(40);
      await etcd.client.delete().key(holder(index));
      await granted;
      await occupy(index);
    }
  });

  it('gives its permits to exactly that many of many simultaneous tries', async () => {
    const semaphores = [semaphoreOf(4), semaphoreOf(4)];
    const tries = Array.from({ length: 40 }, (_, i) => semaphores[i % 2]!.tryAcquire());
    const holds = (await Promise.all(tries)).filter((hold) => hold !== null);
    expect(holds).to.have.length(4);
    await Promise.all(holds.map((hold) => hold.release()));
  });

  it("passes on the permit of a holder whose lease has gone, and keeps the other's", async () => {
    const [crashed, waiter] = [await semaphoreOf(2).acquire(), semaphoreOf(2)];
    await using other = await semaphoreOf(2).acquire();
    const { granted } = await enqueue(waiter, () => waiter.withPermit(() => other.held));
    const { kvs } = await etcd.client.getAll().prefix(clients.prefix).exec();
    const entry = kvs.find((kv) => Number(kv.create_revision) === crashed.token)!;
    await etcd.client.leaseClient.leaseRevoke({ ID: entry.lease });
    expect(await granted).to.equal(true);
    await crashed.release();
  });

  it('lets its permits change while in use, and goes by the smallest number concerned', async () => {
    const [old, raised] = [semaphoreOf(2), semaphoreOf(3)];
    const oldHold = await old.acquire();
    await raised.acquire();
    expect([await old.tryAcquire(), await raised.tryAcquire()]).to.eql([null, null]);

    const { granted } = await enqueue(raised, () => raised.acquire());
    await oldHold.release();
    await granted;
    expect(await old.tryAcquire()).to.equal(null);
    expect(await raised.tryAcquire()).not.to.equal(null);
    expect((await clients.connect().inspect('pool')).holders).to.have.length(3);
  });

  it('waits behind an entry with a higher number until there is room by its own', async () => {
    const semaphore = semaphoreOf(1);
    const hold = await semaphore.acquire();
    const wrong = `${clients.prefix}pool/1-0`;
    await etcd.client.put(wrong).value('{"mode":"semaphore","permits":3}');
    const { granted } = await enqueue(semaphore, () => semaphore.withPermit(() => 'ran'));
    await etcd.client.delete().key(wrong);
    await hold.release();
    expect(await granted).to.equal('ran');
  });

  it('shuts out a lock of its name', async () => {
    const hold = await semaphoreOf(2).acquire();
    const lock = new Lock(clients.connect(), 'pool');
    expect([await lock.tryAcquire(), await lock.tryAcquire({ mode: 'shared' })]).to.eql([
      null,
      null,
    ]);
    await hold.release();
  });

  it('cannot open a FencedWriter', async () => {
    await using hold = await semaphoreOf(2).acquire();
    const target = etcdTarget(clients.connect());
    expect(await rejection(FencedWriter.open(hold, target))).to.be.instanceOf(TypeError);
  });

  it('refuses anything but one name and from 1 to 1,024 permits', () => {
    for (const permits of [0, 1.5, 1025, NaN, '2', undefined]) {
      expect(() => semaphoreOf(permits as any)).to.throw(/^permits must be/);
    }
    const client = clients.connect();
    expect(() => new Semaphore(client, ['a'] as any, { permits: 1 })).to.throw(TypeError, 'name');
  });
});
