import { expect } from 'chai';
import { Lock, LockDeniedError } from '../../lib';
import { rejection, useEtcd } from '../support';
import { useClients } from '../support/clients';

describe('callers that share a transaction', () => {
  const etcd = useEtcd({ auth: true });
  const clients = useClients(etcd);

  it('are released although the key of one now belongs to a younger entry', async () => {
    const client = clients.connect();
    const holds = await Promise.all(
      ['a', 'b', 'c'].map((name) => new Lock(client, name).acquire()),
    );
    const key = (await clients.keys()).find((each) => each.includes('/b/'))!;
    await etcd.client.delete().key(key);
    await etcd.client.put(key).value('');
    await Promise.all(holds.map((hold) => hold.release()));
    expect(holds.map(({ signal }) => signal.reason?.reason)).to.eql([
      undefined,
      'revoked',
      undefined,
    ]);
    expect(await clients.keys()).to.eql([key]);
  });

  it('are granted although one has no permission for its name', async () => {
    const auth = await etcd.addUser('worker', `${clients.prefix}own`, `${clients.prefix}%%`);
    const client = clients.connect({ auth });
    const run = (name: string) => new Lock(client, name).withLock(() => name);
    const [first, denied, last] = await Promise.all([
      run('own-1'),
      rejection(run('other')),
      run('own-2'),
    ]);
    expect([first, last]).to.eql(['own-1', 'own-2']);
    expect(denied).to.be.instanceOf(LockDeniedError);
  });
});
