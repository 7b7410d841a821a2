import { expect } from 'chai';
import { LockLostError, LockUnavailableError, type LockClientOptions } from '../../lib';
import { rejection, startProxy, until, useEtcd, useServer } from '../support';
import { next, useClients } from '../support/clients';
import { useTeam } from './team';

describe('Partitions, under faults', () => {
  const etcd = useEtcd();
  const proxy = useServer(() => startProxy(etcd.hosts[0]!));
  afterEach(() => proxy.heal());
  const clients = useClients(etcd);
  const team = useTeam();
  const join = (holder: string, ttlMs?: number, options: LockClientOptions = {}) =>
    team().join(holder, clients.connect({ holder, ...options }), { count: 12, ttlMs });
  const behindProxy = () => ({ hosts: proxy.host, unavailableTimeoutMs: 1000 });
  const cutOff = () => (proxy.refuse(), proxy.cut());

  for (const order of ['abc', 'bca']) {
    const role = order === 'abc' ? 'the oldest worker' : 'the youngest worker';
    it(`moves only the partitions of ${role} when it is cut off, and takes it back`, async () => {
      for (const [index, name] of [...order].entries()) {
        if (name === 'a') join(name, 3000, behindProxy());
        else join(name);
        await team().settled(12, ...order.slice(0, index + 1));
      }
      const share = team().owners('a');
      const { started, stopped } = await team().during(
        () => (cutOff(), team().settled(12, 'b', 'c')),
      );
      expect(stopped).to.have.members(share);
      expect(started).to.have.length(4);
      for (const { hold } of share) expect(hold.signal.reason).to.be.instanceOf(LockLostError);

      const back = await team().during(() => (proxy.heal(), team().settled(12, ...'abc')));
      expect(back.started.map(({ worker }) => worker)).to.eql([...'aaaa']);
    });
  }

  it('hands over without the oldest worker, while that is silent and still a member', async () => {
    join('a', 600_000, behindProxy());
    await team().settled(12, 'a');
    const [b] = [join('b'), join('c')];
    await team().settled(12, ...'abc');
    cutOff();
    await b!.leave();
    await until(() => team().owners('c').length === 6);
    proxy.heal();
    await team().settled(12, 'a', 'c');
  });

  it('lasts through an outage that is longer than the TTL and unavailableTimeoutMs', async () => {
    const workers = [...'ab'].map((name) => join(name, 2000, behindProxy()));
    await team().settled(12, 'a', 'b');
    const gaveUp = workers.map(
      ({ client }) => new Promise((resolve) => client.once('failed', resolve)),
    );
    cutOff();
    await until(() => team().owners().length === 0);
    await Promise.all(gaveUp);
    await rejection(workers[0]!.client.ping());
    proxy.heal();
    await team().settled(12, 'a', 'b');
    await Promise.all(workers.map((worker) => worker.leave()));
  });

  it('leaves in the middle of an outage', async () => {
    const a = join('a', 2000, behindProxy());
    await team().settled(12, 'a');
    cutOff();
    await a.leave();
    expect(team().terms.filter(({ running }) => running)).to.eql([]);
  });

  it('keeps its partitions while etcd is out of space, and takes the rest afterwards', async () => {
    const [a, b] = [join('a'), join('b')];
    await team().settled(12, 'a', 'b');
    const { maintenance, cluster } = etcd.client;
    const memberID = (await cluster.memberList({})).members[0]!.ID;
    const alarm = (action: 'Activate' | 'Deactivate') =>
      maintenance.alarm({ action, memberID, alarm: 'Nospace' });
    const share = team().owners('b');
    const { stopped } = await team().during(async () => {
      await alarm('Activate');
      try {
        const refused = next(a!.partitions, 'failed');
        await b!.leave();
        expect((await refused).error).to.be.instanceOf(LockUnavailableError);
      } finally {
        await alarm('Deactivate');
      }
      await team().settled(12, 'a');
    });
    expect(stopped).to.have.members(share);
  });

  it('rejects where etcd has never answered', async () => {
    cutOff();
    const { run } = join('a', undefined, behindProxy());
    expect(await rejection(run)).to.be.instanceOf(LockUnavailableError);
  });
});

describe('Partitions, when etcd elects another leader', () => {
  const etcd = useEtcd({ members: 3 });
  const clients = useClients(etcd);
  const team = useTeam();

  it('disturbs nothing as its entries move to new leases', async () => {
    for (const name of 'abc') team().join(name, clients.connect(), { count: 12, ttlMs: 6000 });
    await team().settled(12, ...'abc');
    const entries = async () =>
      (await etcd.client.getAll().prefix(`${clients.prefix}orders`).exec()).kvs;
    const before = await until(async () => {
      const found = await entries();
      return found.length === 12 + 3 + 1 && found;
    });
    const { started, stopped } = await team().during(async () => {
      await etcd.moveLeader();
      await until(async () => (await entries()).every((entry) => Number(entry.version) > 1));
    });
    expect([started, stopped]).to.eql([[], []]);
    const tokens = (found: typeof before) => found.map((entry) => entry.create_revision);
    expect(tokens(await entries())).to.eql(tokens(before));
  });
});
