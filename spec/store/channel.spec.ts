// These fail where a release of grpc-js changes the extension points in lib/store/grpc/channel.ts.
import { expect } from 'chai';
import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import type { Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { Scene } from '../faults/support/scene';
import { rejection, until, useEtcd } from '../support';
import { put, read, repeated, useStores } from './stores';

describe("a store's sockets", () => {
  const etcd = useEtcd();
  const stores = useStores();
  let sockets: WeakRef<Socket>[];
  const note = (message: any) => sockets.push(new WeakRef(message.socket));
  const open = () => sockets.flatMap((each) => each.deref() ?? []).filter((it) => !it.destroyed);
  beforeEach(() => {
    sockets = [];
    subscribe('net.client.socket', note);
  });
  afterEach(() => unsubscribe('net.client.socket', note));

  it('end at the close, where they are still connecting', async () => {
    const hosts = await stores.keep(new Scene(etcd)).blackHole();
    sockets = [];
    const store = stores.open({ hosts });
    const call = rejection(read(store));
    await until(() => open().some((socket) => socket.connecting));
    store.close();
    expect(await call).to.include({ failure: 'closed' });
    await until(() => open().length === 0, { timeoutMs: 5000 });
  });

  for (const stage of ['a TLS handshake', 'a call']) {
    it(`end at the close, where the peer fell silent in ${stage}`, async () => {
      const proxy = await stores.proxy(etcd.hosts[0]!);
      const store = stores.open({
        hosts: stage === 'a call' ? proxy.host : `https://${proxy.host}`,
      });
      if (stage === 'a call') await read(store);
      proxy.swallow();
      const call = rejection(read(store));
      const toProxy = () => open().filter(({ remotePort }) => remotePort === proxy.port);
      await until(() => toProxy().length > 0 && proxy.connections.length > 0);
      for (const { client } of proxy.connections) client.allowHalfOpen = true;
      store.close();
      await call;
      await until(() => toProxy().length === 0, { timeoutMs: 5000 });
    });
  }

  it('keep no stream open for a watch, however soon that is stopped', async () => {
    const store = stores.open(etcd.options);
    await read(store);
    for (let steps = 0; steps < 20; steps++) {
      const stop = store.watch({ key: 'key' }, () => undefined);
      for (let step = 0; step < steps; step++) await Promise.resolve();
      stop();
      await read(store);
    }
    const noStreams = async () => (await etcd.metrics()).streams === 0;
    await until(noStreams, { timeoutMs: 10_000, intervalMs: 200 });
  });

  it('are not kept in memory, nor opened again by gRPC, once they have been cut', async () => {
    setFlagsFromString('--expose-gc');
    const proxy = await stores.proxy(etcd.hosts[0]!);
    const store = stores.open({ hosts: proxy.host });
    for (let round = 0; round < 6; round++) {
      await repeated(() => put(store));
      proxy.cut();
    }
    const { attempts } = proxy;
    await sleep(1500);
    expect(proxy.attempts).to.equal(attempts);
    const collected = () => {
      runInNewContext('gc')();
      // The store still knows its last connection.
      return sockets.slice(0, -2).every((each) => !each.deref());
    };
    await until(collected, { intervalMs: 500 });
  });
});
