import { expect } from 'chai';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { Relay } from '../faults/support/relay';
import { rejection, until, useEtcd } from '../support';
import { all, put, read, repeated, useStores } from './stores';

/** Short, so that being later than it does not take long. */
const FAILOVER_MS = 500;
const WRITE = all({ op: 'put', key: 'key', value: '' });

const block = (ms: number) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);

describe('a call that takes longer than its failoverMs', () => {
  const etcd = useEtcd();
  const stores = useStores();

  async function behindProxy() {
    const proxy = await stores.proxy(etcd.hosts[0]!);
    const store = stores.open({ hosts: proxy.host });
    await put(store);
    return { proxy, store };
  }

  async function behindRelay() {
    const relay = stores.keep(await Relay.start(etcd.hosts[0]!));
    const store = stores.open({ hosts: relay.host });
    await put(store);
    return { relay, store };
  }

  it('is answered where everything is late, and so is a watch', async () => {
    const { proxy, store } = await behindProxy();
    const { id } = await store.grant(60, FAILOVER_MS);
    proxy.delay(3 * FAILOVER_MS, 'down');
    const watching = new Promise((resolve) => store.watch({ key: 'key' }, resolve));
    await Promise.all([store.txn(WRITE, FAILOVER_MS), store.keepAlive(id, FAILOVER_MS), watching]);
    expect(store.events).to.eql([`connected ${proxy.host}`]);
  });

  it('is answered where the handshake is slow too', async () => {
    const proxy = await stores.proxy(etcd.hosts[0]!);
    proxy.delay(600);
    const store = stores.open({ hosts: proxy.host });
    expect(await store.txn(WRITE, FAILOVER_MS)).to.include({ succeeded: true });
  });

  it('is answered where this process was blocked for longer than any silence may last', async () => {
    const { proxy, store } = await behindProxy();
    proxy.hold('down');
    const call = store.txn(WRITE, FAILOVER_MS);
    await until(() => proxy.heldBytes('down'));
    await sleep(100);
    block(10_500);
    await sleep(100);
    proxy.release();
    expect(await call).to.include({ succeeded: true });
  });

  it('is answered between slices of work, from the first call on', async () => {
    const store = stores.open(etcd.options);
    let done = false;
    const call = store.txn(WRITE, 100).finally(() => (done = true));
    while (!done) await setImmediate(block(150));
    expect(await call).to.include({ succeeded: true });
  });

  it('is answered where it is large and the link is slow, in either direction', async () => {
    const { proxy, store } = await behindProxy();
    const value = 'x'.repeat(300_000);
    proxy.throttle(200_000);
    await store.txn(all({ op: 'put', key: 'large', value }), FAILOVER_MS);
    const { results } = await store.txn(all({ op: 'read', key: 'large' }), 200);
    expect(results[0]!.kvs[0]!.value).to.equal(value);
  });

  it('fails alone where later calls are answered, and its connection carries on', async () => {
    const { relay, store } = await behindRelay();
    const { id } = await store.grant(60, FAILOVER_MS);
    const slow = put(store);
    const held = await relay.holdReply('Txn');
    void relay.holdRequest('LeaseKeepAlive');
    expect(await rejection(store.keepAlive(id, 200))).to.include({ failure: 'unanswered' });
    await held.deliver();
    expect(await slow).to.include({ succeeded: true });
    expect(store.events).to.have.length(1);
  });

  it('goes to another member when it is repeated, where its own serves only other calls', async () => {
    const relay = stores.keep(await Relay.start(etcd.hosts[0]!));
    const other = await stores.proxy(etcd.hosts[0]!);
    other.refuse();
    const store = stores.open({ hosts: [relay.host, other.host] });
    const { id } = await store.grant(60, FAILOVER_MS);
    other.accept();
    relay.rules.set('LeaseKeepAlive', () => undefined);
    await repeated(() => store.keepAlive(id, FAILOVER_MS));
    expect(store.events.at(-1)).to.equal(`connected ${other.host}`);
  });

  it('does not change members at each repeat, where all of them fail it', async () => {
    const relays = await Promise.all([0, 1].map(() => Relay.start(etcd.hosts[0]!)));
    for (const relay of relays) stores.keep(relay).rules.set('Txn', (call) => call.cut());
    const store = stores.open({ hosts: relays.map(({ host }) => host) });
    const startedAt = performance.now();
    for (let repeats = 0; repeats < 8; repeats++) await rejection(put(store));
    const moves = store.events.filter((event) => event.startsWith('disconnected')).length;
    expect(moves).to.be.within(1, 1 + (performance.now() - startedAt) / 2000);
  });

  it('gets through when it is repeated, where calls of its kind are always that slow', async () => {
    const { relay, store } = await behindRelay();
    relay.rules.set('Txn', (call) => sleep(1.5 * FAILOVER_MS).then(() => call.forward()));
    await repeated(() => store.txn(WRITE, FAILOVER_MS));
    expect(await store.txn(WRITE, FAILOVER_MS)).to.include({ succeeded: true });
  });

  it('fails for the sake of a new connection, where its own has died silently', async () => {
    const { proxy, store } = await behindProxy();
    let starts = 0;
    store.watch({ key: 'other' }, () => starts++);
    await until(() => starts === 1);
    proxy.connections[0]!.swallow();
    const error = await rejection(store.txn(WRITE, 60_000));
    expect(error).to.include({ failure: 'unanswered' });
    expect(error.message).to.include('another works');
    await read(store);
    await until(() => starts === 2);
    const events = ['connected', 'disconnected', 'connected'];
    expect(store.events).to.eql(events.map((event) => `${event} ${proxy.host}`));
  });

  it('ends where nothing answers at all', async () => {
    const { proxy, store } = await behindProxy();
    proxy.swallow();
    const calls = [put(store), put(stores.open({ hosts: proxy.host }))];
    for (const error of await Promise.all(calls.map(rejection))) {
      expect(error).to.include({ failure: 'unanswered' });
      expect(error.message).to.include(`${proxy.host}: no reply within`);
    }
  });
});

describe('a keepalive that a follower has forwarded to a frozen leader', () => {
  const etcd = useEtcd({ members: 3 });
  const stores = useStores();

  it("is ended by the store, not by etcd's 7 s, and can be repeated", async () => {
    const leader = await etcd.leader();
    const store = stores.open({ hosts: etcd.members.find((each) => each !== leader)!.host });
    const { id, term } = await store.grant(60, FAILOVER_MS);
    await leader.freeze();
    const error = await rejection(store.keepAlive(id, FAILOVER_MS));
    expect(error).to.include({ failure: 'unanswered' });
    expect(error.message).to.include('no reply within');
    expect((await repeated(() => store.keepAlive(id, FAILOVER_MS)))!.term).to.be.above(term);
  });
});
