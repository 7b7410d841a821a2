import { expect } from 'chai';
import { once } from 'node:events';
import { createServer } from 'node:http';
import { connect, type AddressInfo } from 'node:net';
import { pipeline } from 'node:stream';
import { proxyFor } from '../../lib/store/config/proxy';
import { rejection, useEtcd } from '../support';
import { put, useStores } from './stores';

describe('with a proxy in the environment', () => {
  const [plain, secure] = [useEtcd(), useEtcd({ tls: true })];
  const stores = useStores();
  const LOGIN = `Basic ${btoa('me:p@ss')}`;
  let tunnels: string[];
  let proxy: string;

  beforeEach(async () => {
    tunnels = [];
    // Whatever the name, it leads to that port on loopback.
    const server = createServer().on('connect', ({ url, headers }, client) => {
      tunnels.push(url!);
      if (headers['proxy-authorization'] !== LOGIN)
        return void client.end('HTTP/1.1 407 No\r\n\r\n');
      client.write('HTTP/1.1 200 OK\r\n\r\n');
      pipeline(client, connect(Number(url!.split(':')[1]), '127.0.0.1'), client, () => {});
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    stores.keep({ stop: () => server.close() });
    proxy = `127.0.0.1:${(server.address() as AddressInfo).port}`;
    const others = ['grpc_proxy', 'https_proxy', 'no_grpc_proxy', 'no_proxy', 'NO_PROXY'];
    stores.setEnv(Object.fromEntries(others.map((name) => [name, undefined])));
    stores.setEnv({ http_proxy: `http://me:p%40ss@${proxy}` });
  });

  it('a host is reached through it, with or without TLS', async () => {
    const hosts = [plain, secure].map(({ members }) => `etcd.test:${members[0]!.port}`);
    const grpcOptions = { 'grpc.ssl_target_name_override': 'localhost' };
    await put(stores.open({ hosts: hosts[0] }));
    await put(stores.open({ ...secure.options, hosts: hosts[1], grpcOptions }));
    expect([...new Set(tunnels)]).to.eql(hosts);
  });

  it('loopback is reached directly', async () => {
    for (const { options } of [plain, secure]) await put(stores.open(options));
    expect(tunnels).to.eql([]);
  });

  it('an error names it, and not its password', async () => {
    stores.setEnv({ http_proxy: `http://me:hunter2@${proxy}` });
    const { message } = await rejection(put(stores.open({ hosts: 'etcd.test' })));
    expect(message).to.include(`through the proxy ${proxy} that http_proxy names`);
    expect(message).to.include('407').and.not.include('hunter2');
  });

  for (const variable of ['no_proxy', 'NO_PROXY']) {
    it(`${variable} exempts domains, addresses and subnets`, () => {
      stores.setEnv({ [variable]: '.svc, Example.test,*.corp,10.0.0.0/8,fd00::/8,a:2379,b:80,' });
      const direct = ['e.svc', 'e.svc.', 'example.test', 'E.example.test', 'e.corp', '10.1.2.3'];
      direct.push('fd00::1', 'a', 'localhost', '127.0.0.2', '::1', '::ffff:127.0.0.1');
      const proxied = ['esvc', 'an-example.test', '11.0.0.1', 'b', '127.example.org'];
      expect([...direct, ...proxied].filter((name) => proxyFor(name, 2379))).to.eql(proxied);
      stores.setEnv({ [variable]: '*' });
      expect(proxyFor('etcd.test', 2379)).to.equal(undefined);
    });
  }
});
