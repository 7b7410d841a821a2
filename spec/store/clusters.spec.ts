import { expect } from 'chai';
import { rmSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { Lock, LockClient, LockClusterError } from '../../lib';
import { rejection, startEtcd, until, useEtcd } from '../support';
import { useClients } from '../support/clients';
import { TcpProxy } from '../support/proxy';
import { Relay } from '../faults/support/relay';
import { put, read, repeated, useStores } from './stores';

describe('hosts that are members of two clusters', () => {
  const [ours, theirs] = [useEtcd(), useEtcd({ auth: true })];
  const stores = useStores();
  const clients = useClients(ours);
  const UNSAFE = { failure: 'unsafe' };

  it('are refused by name, although the first would answer every call', async () => {
    const hosts = [...ours.hosts, ...theirs.hosts];
    const lock = new Lock(clients.connect({ hosts }), 'job');
    // On a loaded machine the second host can answer after the first acquire.
    const error = await until(() => rejection(lock.withLock(() => undefined)));
    expect(error).to.be.instanceOf(LockClusterError);
    for (const part of ['different etcd clusters', ...hosts])
      expect(error.message).to.include(part);
  });

  it('are refused once the second answers, where it is much slower', async () => {
    const slow = await stores.proxy(theirs.hosts[0]!);
    slow.hold();
    const store = stores.open({ hosts: [...ours.hosts, slow.host] });
    await put(store);
    slow.release();
    await until(() => store.events.includes('replaced'));
    expect(await rejection(put(store))).to.include(UNSAFE);
    slow.swallow();
    expect(await rejection(put(store))).to.include(UNSAFE);
  });

  it('are refused where the second answers only once the first is out of reach', async () => {
    const [first, second] = [
      await stores.proxy(ours.hosts[0]!),
      await stores.proxy(theirs.hosts[0]!),
    ];
    second.refuse();
    const store = stores.open({ hosts: [first.host, second.host] });
    await put(store);
    first.refuse();
    first.cut();
    second.accept();
    expect(await rejection(repeated(() => put(store)))).to.include(UNSAFE);
    expect(store.events).to.include('replaced').and.not.include(`connected ${second.host}`);
  });

  it('are refused where the second comes up while the first still serves', async () => {
    const second = await stores.proxy(theirs.hosts[0]!);
    second.refuse();
    const store = stores.open({ hosts: [...ours.hosts, second.host] });
    await put(store);
    second.accept();
    const refused = async () => (await rejection(read(store))).failure === 'unsafe';
    await until(refused, { intervalMs: 500 });
  });
});

describe('hosts that are two clusters with one id, as servers with default settings are', () => {
  const [ours, theirs] = [useEtcd(), useEtcd()];
  const stores = useStores();
  const UNSAFE = { failure: 'unsafe' };

  // etcd derives the id from the peer URLs that it advertises.
  before(async () => {
    const [{ peerUrl }, { plan, flags }] = [ours.members[0]!.plan, theirs.members[0]!];
    await theirs.kill();
    rmSync(plan.dataDir, { recursive: true });
    for (const [index, flag] of flags.entries()) {
      if (flag.startsWith('--initial-')) flags[index] = flag.replace(plan.peerUrl, peerUrl);
    }
    await theirs.start();
  });

  /** Brings `theirs` to the revision of `ours`, plus `lead`. */
  async function level(lead = 0): Promise<void> {
    const [a, b] = [stores.open(ours.options), stores.open(theirs.options)];
    for (;;) {
      const gap = (await read(a)).revision + lead - (await read(b)).revision;
      if (gap === 0) return;
      await put(gap > 0 ? b : a);
    }
  }

  for (const lead of [-5, 5]) {
    const which = lead < 0 ? 'behind' : 'ahead';

    it(`are refused where the second is ${which}, and then where it is silent`, async () => {
      await level(lead);
      const second = await stores.proxy(theirs.hosts[0]!);
      const store = stores.open({ hosts: [...ours.hosts, second.host] });
      const error = await until(() => rejection(read(store)));
      expect(error).to.include(UNSAFE);
      for (const part of ['different etcd clusters', ...store.hosts]) {
        expect(error.message).to.include(part);
      }
      second.refuse();
      expect(await rejection(repeated(() => read(store)))).to.include(UNSAFE);
    });

    it(`are refused at a new connection, where they were level and the second is now ${which}`, async () => {
      await level();
      const first = await stores.proxy(ours.hosts[0]!);
      const store = stores.open({ hosts: [first.host, ...theirs.hosts] });
      await read(store);
      await level(lead);
      await read(store);
      first.cut();
      await until(async () => (await rejection(read(store))).failure === 'unsafe');
      expect(store.events).to.include('replaced');
    });
  }

  it('are refused where the second comes up, ahead, while the first still serves', async () => {
    await level(5);
    const second = await stores.proxy(theirs.hosts[0]!);
    second.refuse();
    const store = stores.open({ hosts: [...ours.hosts, second.host] });
    await read(store);
    second.accept();
    const refused = async () => (await rejection(read(store))).failure === 'unsafe';
    await until(refused, { intervalMs: 500 });
  });

  it('are used again once both hosts lead to one cluster', async () => {
    await level(5);
    const second = await stores.proxy(theirs.hosts[0]!);
    const store = stores.open({ hosts: [...ours.hosts, second.host] });
    await until(() => rejection(read(store)));
    await second.stop();
    stores.keep(await TcpProxy.start(ours.members[0]!.port, { port: second.port }));
    await until(() => read(store));
  });
});

describe('one busy cluster', () => {
  const etcd = useEtcd({ members: 3, auth: true });
  const stores = useStores();

  it('is never taken for two, or for a restored one, as members lag and restart', async () => {
    const proxies = await Promise.all(etcd.hosts.map(stores.proxy));
    for (const [index, proxy] of proxies.entries()) proxy.delay(10 * index, 'down');
    const writer = stores.open(etcd.options);
    const reader = stores.open({ ...etcd.options, hosts: proxies.map(({ host }) => host) });
    let busy = true;
    const keepBusy = async (call: () => Promise<unknown>) => {
      while (busy) await repeated(call).then(() => sleep(2));
    };
    const disturb = async () => {
      for (const member of etcd.members) {
        for (const end of ['freeze', 'kill'] as const) {
          await member[end]();
          await repeated(() => put(writer));
          await (end === 'freeze' ? member.thaw() : member.start());
          for (const proxy of proxies) proxy.cut();
          await repeated(() => put(reader));
        }
      }
    };
    await Promise.all([
      keepBusy(() => put(writer)),
      keepBusy(() => read(reader)),
      disturb().finally(() => (busy = false)),
    ]);
    expect([...writer.events, ...reader.events]).not.to.include('replaced');
  });
});

describe('a cluster that is restored or replaced', () => {
  const stores = useStores();

  for (const auth of [false, true]) {
    it(`is reported where its revision fell, and then used${auth ? ', under auth' : ''}`, async () => {
      const etcd = stores.keep(await startEtcd({ auth }));
      const store = stores.open(etcd.options);
      const snapshot = await etcd.snapshot();
      for (let writes = 0; writes < 5; writes++) await put(store);
      await etcd.restore(snapshot);
      const { results } = await repeated(() => read(store));
      expect(results[0]!.kvs).to.eql([]);
      await put(store);
      expect(store.events.filter((event) => event === 'replaced')).to.have.length(1);
    });
  }

  it('is reported before a reply is passed on, where the connection outlives it', async () => {
    const etcd = stores.keep(await startEtcd());
    const relay = stores.keep(await Relay.start(etcd.hosts[0]!));
    const [writer, reader] = [
      stores.open({ hosts: relay.host }),
      stores.open({ hosts: relay.host }),
    ];
    const snapshot = await etcd.snapshot();
    for (let writes = 0; writes < 5; writes++) await put(writer);
    await read(reader);
    await etcd.restore(snapshot);
    await repeated(() => read(reader));
    await repeated(() => put(writer));
    for (const { events } of [writer, reader]) expect(events).to.include('replaced');
  });

  it('is reported where its id changed, and then used', async () => {
    const [old, fresh] = [stores.keep(await startEtcd()), stores.keep(await startEtcd())];
    for (let writes = 0; writes < 5; writes++) await fresh.client.put('key').value('fresh');
    const before = await stores.proxy(old.hosts[0]!);
    const store = stores.open({ hosts: before.host });
    await store.grant(60, 2000);
    const { clusterId } = store;
    await before.stop();
    stores.keep(await TcpProxy.start(fresh.members[0]!.port, { port: before.port }));
    const { results } = await repeated(() => read(store));
    expect(results[0]!.kvs[0]).to.include({ value: 'fresh' });
    expect(store.events.slice(-2)).to.eql(['replaced', `connected ${before.host}`]);
    await store.grant(60, 2000);
    expect(store.clusterId).to.equal(clusterId);
  });

  it('serves a user again after a restore with a bump, which voids tokens silently', async () => {
    const etcd = stores.keep(await startEtcd({ auth: true, suite: 'forky' }));
    const store = stores.open(etcd.options);
    const { revision } = await put(store);
    await etcd.restore(await etcd.snapshot(), { bumpRevision: 1000 });
    expect((await repeated(() => put(store))).revision).to.be.above(revision + 1000);
  });

  it('costs a client its holds at the next call, and then serves it', async () => {
    const etcd = stores.keep(await startEtcd());
    const client = new LockClient(etcd.options);
    stores.keep({ stop: () => client.close({ graceMs: 0 }) });
    const hold = await new Lock(client, 'kept', { ttlMs: 600_000 }).acquire();
    const snapshot = await etcd.snapshot();
    const other = new Lock(client, 'other');
    await other.withLock(() => undefined);
    await etcd.restore(snapshot);
    await client.inspect('kept');
    expect(hold.held).to.equal(false);
    expect(await other.withLock(() => 'done')).to.equal('done');
  });

  it('is not suspected where it has only restarted', async () => {
    const etcd = stores.keep(await startEtcd());
    const store = stores.open(etcd.options);
    await Promise.all(Array.from({ length: 200 }, (_, n) => (n % 2 ? put : read)(store)));
    await etcd.kill();
    await etcd.start();
    await repeated(() => read(store));
    expect(store.events).not.to.include('replaced');
  });
});
