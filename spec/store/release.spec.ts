import { expect } from 'chai';
import { once } from 'node:events';
import { connect, createServer, type AddressInfo } from 'node:net';
import { pipeline, Transform } from 'node:stream';
import { Etcd3 } from 'etcd3';
import { losesWritesAlone } from '../../lib/store/cluster/release';
import { rejection, startEtcd, useEtcd, type Etcd } from '../support';
import { startGrpcProxy } from './grpc-proxy';
import { put, useStores } from './stores';

describe('a release of etcd whose lone member can lose a write', () => {
  const [one, three] = [useEtcd(), useEtcd({ members: 3 })];
  const stores = useStores();

  /** Hosts at which the members give such a release as their version. */
  async function disguised(etcd: Etcd): Promise<string[]> {
    const real = await etcd.version();
    const old = real.length === 5 ? '3.5.4' : '3.4.16';
    const disguise = () =>
      new Transform({
        transform: (data: Buffer, _, done) =>
          done(null, Buffer.from(data.toString('latin1').replaceAll(real, old), 'latin1')),
      });
    const hosts = etcd.members.map(async ({ port }) => {
      const server = createServer((client) => {
        pipeline(client, connect(port, '127.0.0.1'), disguise(), client, () => {});
      });
      await once(server.listen(0, '127.0.0.1'), 'listening');
      stores.keep({ stop: () => server.close() });
      return `127.0.0.1:${(server.address() as AddressInfo).port}`;
    });
    return Promise.all(hosts);
  }

  it('is any before 3.4.21, or from 3.5.0 to 3.5.4', () => {
    const faulty = ['3.3.27', '3.4.9', '3.4.20', '3.5.0-beta.4', '3.5.4'];
    const sound = ['3.4.21', '3.4.45', '3.5.5', '3.5.10', '3.6.0', '3.10.1', '4.0.0', ''];
    expect([...faulty, ...sound].filter(losesWritesAlone)).to.eql(faulty);
  });

  it("is refused alone, and behind etcd's gRPC proxy", async () => {
    const direct = await disguised(one);
    const proxy = stores.keep(await startGrpcProxy(direct));
    for (const hosts of [direct, proxy.hosts]) {
      const error = await rejection(put(stores.open({ hosts })));
      expect(error, error.message).to.include({ failure: 'unsafe' });
      expect(error.message).to.match(/on etcd 3\.(4\.16|5\.4).*Upgrade/);
    }
    expect(await one.keys('key')).to.eql([]);
  });

  it('is refused for a user other than root', async function () {
    const etcd = stores.keep(await startEtcd({ auth: true }));
    const anonymous = new Etcd3({ hosts: etcd.hosts });
    // A release that hides its version cannot pass for one of those, which all tell it.
    const [status] = await Promise.allSettled([anonymous.maintenance.status()]);
    anonymous.close();
    if (status.status === 'rejected') this.skip();
    const auth = await etcd.addUser('worker', 'key');
    const store = stores.open({ hosts: await disguised(etcd), auth });
    expect(await rejection(put(store))).to.include({ failure: 'unsafe' });
  });

  it('is used as one of three, by any one host, and behind the proxy', async () => {
    const direct = await disguised(three);
    const proxy = stores.keep(await startGrpcProxy(direct));
    for (const hosts of [...direct, proxy.hosts]) {
      expect(await put(stores.open({ hosts }))).to.include({ succeeded: true });
    }
  });
});
