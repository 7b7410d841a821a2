import { expect } from 'chai';
import { rejection, until, useEtcd } from '../support';
import { put, repeated, useStores } from './stores';

describe('a member that has no leader', () => {
  const etcd = useEtcd({ members: 3 });
  const stores = useStores();
  afterEach(() => etcd.start());

  async function leaderless() {
    await Promise.all(etcd.members.slice(1).map((member) => member.kill()));
    const proxy = await stores.proxy(etcd.hosts[0]!);
    const store = stores.open({ hosts: proxy.host });
    await until(async () => (await rejection(put(store))).message.includes('no leader'));
    return { proxy, store };
  }

  it('is asked again on the same connection, which serves once there is one', async () => {
    const { proxy, store } = await leaderless();
    const before = proxy.attempts;
    for (let repeats = 0; repeats < 8; repeats++) await rejection(put(store));
    // One more is allowed, for a machine so busy that the connection lapses between two calls.
    expect(proxy.attempts - before).to.be.at.most(1);
    await etcd.start();
    expect(await repeated(() => put(store))).to.include({ succeeded: true });
  });

  it('is left with no connection once the calls have stopped', async () => {
    const { proxy } = await leaderless();
    await until(() => proxy.connections.length === 0);
  });
});
