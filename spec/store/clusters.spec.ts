import { expect } from 'chai';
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
      expect(results[0]!.rows).to.eql([]);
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
    expect(results[0]!.rows[0]).to.include({ value: 'fresh' });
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
