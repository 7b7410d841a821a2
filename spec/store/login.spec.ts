import { expect } from 'chai';
import { Lock } from '../../lib';
import { useEtcd } from '../support';
import { useClients } from '../support/clients';
import { useStores } from './stores';

describe('logging in', () => {
  const etcd = useEtcd({ auth: true });
  const clients = useClients(etcd);
  const stores = useStores();

  it("asks a function in auth.callOptions for the call's options, as etcd3 does", async () => {
    const asked: string[] = [];
    const callOptions = ({ method }: { method: string }) => (asked.push(method), {});
    const client = clients.connect({ auth: { ...etcd.options.auth!, callOptions } });
    expect(await new Lock(client, 'job').withLock(() => 'done')).to.equal('done');
    expect(asked).to.include('authenticate');
  });

  it('lets the event loop run between the attempts of a watch, where it throws a TypeError', async () => {
    let [attempts, turned] = [0, false];
    const callOptions = () => {
      if (attempts++ === 0) setImmediate(() => (turned = true));
      if (turned || attempts > 100) return {};
      throw new TypeError('a bug');
    };
    const store = stores.open({ ...etcd.options, auth: { ...etcd.options.auth!, callOptions } });
    await new Promise((resolve) => store.watch({ key: 'key' }, resolve));
    expect(attempts).to.equal(2);
  });
});
