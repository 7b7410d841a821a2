import { expect } from 'chai';
import { promises as dns } from 'node:dns';
import { mock } from 'node:test';
import { setTimeout as sleep } from 'node:timers/promises';
import { rejection, useEtcd } from '../support';
import { TcpProxy } from '../support/proxy';
import { put, repeated, useStores } from './stores';

const ADDRESSES = ['127.0.0.1', '127.0.0.2', '127.0.0.3'];

describe('a name with an address for each member', () => {
  const etcd = useEtcd({ members: 3, peerProxies: true });
  const stores = useStores();
  let answer: () => string[] | Promise<string[]>;
  let proxies: TcpProxy[];
  let hosts: string;

  beforeEach(async function () {
    // Elsewhere, 127.0.0.1 is the only loopback address.
    if (process.platform !== 'linux') this.skip();
    proxies = [];
    for (const [index, address] of ADDRESSES.entries()) {
      const at = { address, port: proxies[0]?.port };
      proxies.push(stores.keep(await TcpProxy.start(etcd.members[index]!.port, at)));
    }
    hosts = `etcd.test:${proxies[0]!.port}`;
    answer = () => ADDRESSES;
    const lookup = async () => (await answer()).map((address) => ({ address, family: 4 }));
    const fake = mock.method(dns, 'lookup', lookup);
    stores.keep({ stop: () => fake.mock.restore() });
  });

  const takeDown = (proxy: TcpProxy) => [proxy.refuse(), proxy.cut()];

  it('is looked up again when its member fails', async () => {
    answer = () => [ADDRESSES[0]!];
    const store = stores.open({ hosts });
    await put(store);
    answer = () => [ADDRESSES[1]!];
    takeDown(proxies[0]!);
    expect(await repeated(() => put(store))).to.include({ succeeded: true });
    expect(store.events).not.to.include('replaced');
  });

  it('is looked up again while its old address is silent', async () => {
    proxies[0]!.swallow();
    answer = () => [ADDRESSES[proxies[0]!.attempts > 0 ? 1 : 0]!];
    expect(await put(stores.open({ hosts }))).to.include({ succeeded: true });
  });

  const OUTAGES = {
    fails: () => Promise.reject(new Error('EAI_AGAIN')),
    hangs: () => new Promise<never>(() => {}),
  };
  for (const [what, outage] of Object.entries(OUTAGES)) {
    it(`keeps its last addresses while DNS ${what}`, async () => {
      const store = stores.open({ hosts });
      await put(store);
      answer = outage;
      for (const proxy of proxies) proxy.cut();
      expect(await repeated(() => put(store))).to.include({ succeeded: true });
      expect(store.events).to.have.length(3);
    });
  }

  it('is waited for where its first lookup is slow', async () => {
    answer = () => sleep(2500, ADDRESSES);
    expect(await put(stores.open({ hosts }))).to.include({ succeeded: true });
  });

  it('is named in the error, with the address or with the failure of the lookup', async () => {
    proxies.forEach(takeDown);
    const { message } = await rejection(put(stores.open({ hosts })));
    for (const proxy of proxies) expect(message).to.include(`${hosts} at ${proxy.host}: `);
    answer = OUTAGES.fails;
    const error = await rejection(put(stores.open({ hosts })));
    expect(error).to.include({ failure: 'unanswered', message: `${hosts}: EAI_AGAIN` });
  });

  it('serves on where the member in use is cut off from the others', async () => {
    await etcd.moveLeader(etcd.members[1]);
    answer = () => [ADDRESSES[0]!];
    const store = stores.open({ hosts });
    await repeated(() => put(store));
    answer = () => ADDRESSES;
    for (const link of etcd.peers!.of(etcd.members[0]!.plan)) link.swallow();
    expect(await repeated(() => put(store))).to.include({ succeeded: true });
    expect(store.events).to.include(`disconnected ${hosts}`);
  });
});
