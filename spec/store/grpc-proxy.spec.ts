import { expect } from 'chai';
import { Lock } from '../../lib';
import { EtcdStore } from '../../lib/store/etcd-store';
import { until, useEtcd, useServer } from '../support';
import { next, useClients } from '../support/clients';
import { startGrpcProxy } from './grpc-proxy';

describe("behind etcd's gRPC proxy", () => {
  const etcd = useEtcd();
  const proxy = useServer(() => startGrpcProxy(etcd.hosts));
  const clients = useClients(etcd);

  it('each watch hears of its own key, although the proxy numbers them itself', async () => {
    const store = new EtcdStore({ hosts: proxy.hosts });
    const heard: string[] = [];
    const watch = (key: string) =>
      store.watch({ key, puts: true }, (_, changed = 'start') => heard.push(`${key}: ${changed}`));
    const [stopA, stopB, stopC] = ['a', 'b', 'c'].map(watch);
    try {
      await until(() => heard.length === 3, { timeoutMs: 10_000 });
      stopB!();
      for (const key of ['a', 'b', 'c']) await etcd.client.put(key).value('');
      await until(() => heard.length >= 5);
      expect(heard.slice(3)).to.have.members(['a: a', 'c: c']);
    } finally {
      for (const stop of [stopA, stopB, stopC]) stop!();
      store.close();
    }
  });

  it('a hold is renewed and handed over', async () => {
    const lock = () => new Lock(clients.connect({ hosts: proxy.hosts }), 'job', { ttlMs: 6000 });
    const [first, second] = [lock(), lock()];
    const hold = await first.acquire();
    const turn = second.withLock(({ token }) => token);
    await next(first, 'renewed');
    await hold.release();
    expect(await turn).to.be.above(hold.token);
  });
});
