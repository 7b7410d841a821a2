import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { etcdTarget, FencedError, FencedWriter, Lock, LockClosedError } from '../../lib';
import { PartitionMovedError, type Hold } from '../../lib';
import { READ_AGAIN_MS } from '../../lib/queue/watches';
import { rejection, until, useEtcd } from '../support';
import { useClients } from '../support/clients';
import { countRequests, noRequests } from './requests';
import { idle, useTeam } from './team';

describe('Partitions, as workers come and go', () => {
  const etcd = useEtcd();
  const clients = useClients(etcd);
  const team = useTeam();
  const join = (holder: string, count = 64, work?: (hold: Hold) => unknown) =>
    team().join(holder, clients.connect({ holder }), { count }, work);

  it('moves 16 of 64 partitions to a fourth worker, and disturbs no other', async () => {
    for (const name of 'abc') join(name);
    await team().settled(64, ...'abc');
    const { started, stopped } = await team().during(
      () => (join('d'), team().settled(64, ...'abcd')),
    );
    expect(started.map(({ worker }) => worker)).to.eql(Array(16).fill('d'));
    expect(stopped).to.have.length(16);
    for (const { hold } of stopped)
      expect(hold.signal.reason).to.be.instanceOf(PartitionMovedError);
    expect(team().exits).to.eql([]);
  });

  it("moves only one worker's share at each step of a rolling deploy", async () => {
    const names = [...'abcd'];
    const old = [];
    for (const [index, name] of names.entries()) {
      old.push(join(name));
      await team().settled(64, ...names.slice(0, index + 1));
    }
    // The oldest worker makes the assignments, so that role moves at each step too.
    for (const worker of old) {
      const leaver = names[0]!;
      const joiner = leaver.toUpperCase();
      names.push(joiner);
      const joining = await team().during(() => (join(joiner), team().settled(64, ...names)));
      expect([joining.started.length, joining.stopped.length]).to.eql([12, 12]);

      const share = team().owners(leaver);
      names.shift();
      const leaving = await team().during(() =>
        worker.leave().then(() => team().settled(64, ...names)),
      );
      expect(leaving.stopped).to.have.members(share);
      expect(leaving.started).to.have.length(share.length);
    }
  });

  for (const cause of ['a join', 'the signal', 'close()'] as const) {
    it(`keeps the lock until the place is saved, with the next owner queued, on ${cause}`, async () => {
      const observer = clients.connect();
      const seen: unknown[] = [];
      const a = join('a', 2, async (hold) => {
        const writer = await FencedWriter.open(hold, etcdTarget(observer));
        const reason = await idle(hold);
        const { holders, waiters } = await observer.inspect(hold.name);
        await writer.write([{ put: 'place', value: 'saved' }]);
        const queue = [...holders, ...waiters].map(({ holder }) => holder);
        seen.push({ reason: reason.constructor, held: hold.held, queue });
      });
      await team().settled(2, 'a');
      join('b', 2);
      await team().settled(2, 'a', 'b');
      if (cause !== 'a join') {
        seen.length = 0;
        await (cause === 'the signal' ? a.leave(new RangeError()) : a.client.close());
        await a.run;
        await team().settled(2, 'b');
      }
      const reasons = {
        'a join': PartitionMovedError,
        'the signal': RangeError,
        'close()': LockClosedError,
      };
      expect(seen).to.eql([{ reason: reasons[cause], held: true, queue: ['a', 'b'] }]);
      expect(team().exits).to.eql([]);
    });
  }

  it('keeps working on a partition whose next owner never comes for it', async () => {
    join('a', 4);
    await team().settled(4, 'a');
    const { started, stopped } = await team().during(async () => {
      const lease = etcd.client.lease(30);
      const value = JSON.stringify({ mode: 'shared', value: '{"format":1}' });
      const key = await lease.put(`${clients.prefix}orders:workers:4/frozen`).value(value).exec();
      const assignments = () => clients.connect().inspect('orders:assignment:4');
      const newerThan = (revision: number) =>
        until(async () => (await assignments()).holders.find(({ token }) => token > revision));
      const { token } = await newerThan(Number(key.header.revision));
      await sleep(200);
      await lease.revoke();
      await newerThan(token);
    });
    expect([started, stopped]).to.eql([[], []]);
  });

  it('makes each partition an ordinary lock, which fences and can be released by force', async () => {
    const { client } = join('a', 2);
    await team().settled(2, 'a');
    const names = [];
    for await (const { name } of client.list()) names.push(name);
    expect(names).to.eql(['orders/0', 'orders/1', 'orders:assignment:2', 'orders:workers:2']);
    expect(await new Lock(client, 'orders/1').tryAcquire()).to.equal(null);

    const { hold } = team().terms[0]!;
    const stale = await FencedWriter.open(hold.toJSON(), etcdTarget(client));
    await client.forceRelease(hold.name, hold.token);
    const next = await until(() => team().terms[2]);
    expect([next.hold.name, hold.signal.reason.reason]).to.eql([hold.name, 'revoked']);
    await FencedWriter.open(next.hold, etcdTarget(client));
    expect(await rejection(stale.write([{ delete: 'x' }]))).to.be.instanceOf(FencedError);
  });

  for (const lock of ['orders:workers:8', 'orders:assignment:8']) {
    it(`recovers where an operator removes the oldest entry of ${lock}`, async () => {
      const { client } = join('a', 8);
      join('b', 8);
      await team().settled(8, 'a', 'b');
      const holders = async () => (await client.inspect(lock)).holders;
      const before = await until(async () => {
        const found = await holders();
        return found.length === (lock.includes('workers') ? 2 : 1) && found;
      });
      await client.forceRelease(lock, before[0]!.token);
      await until(async () => (await holders()).length === before.length);
      join('c', 8);
      await team().settled(8, ...'abc');
    });
  }

  it('never shares a partition, and leaves none unowned, in a deploy from 64 to 128', async () => {
    const old = [join('a'), join('b')];
    await team().settled(64, 'a', 'b');
    const allOwned = () =>
      until(
        () =>
          new Set(
            team()
              .owners()
              .map((term) => term.partition),
          ).size === 128,
      );
    const { stopped } = await team().during(() => (join('A', 128), allOwned()));
    expect([stopped.length, team().owners('A').length]).to.eql([0, 64]);
    await old[0]!.leave();
    await allOwned();
    const next = [join('B', 128)];
    await until(() => team().owners('B').length > 0);
    await allOwned();
    await old[1]!.leave();
    await team().settled(128, 'A', 'B');

    // And back again: the partitions that only the newer workers know stop with the last of them.
    join('c');
    await next[0]!.leave();
    await allOwned();
  });

  it('leaves nothing in etcd once every worker has left', async () => {
    const workers = [...'abc'].map((name) => join(name));
    await team().settled(64, ...'abc');
    await Promise.all(workers.map((worker) => worker.leave()));
    expect(team().terms.filter(({ running }) => running)).to.eql([]);
    await until(async () =>
      (await clients.keys()).every((key) => JSON.stringify(key).includes('%%/')),
    );
  });

  it('makes no request but renewals while it is idle, and keeps its idle partitions', async () => {
    const counts = noRequests();
    for (const name of 'abc') {
      team().join(name, countRequests(clients.connect(), counts), { count: 8, ttlMs: 5000 });
    }
    await team().settled(8, ...'abc');
    await until(async () => {
      const before = counts.transactions;
      await sleep(1000);
      return counts.transactions === before;
    });
    const before = { ...counts };
    const { stopped } = await team().during(() => sleep(READ_AGAIN_MS + 1000));
    expect([counts, stopped]).to.eql([before, []]);
  });

  it('costs a join a few operations for each worker and each move, whatever stays put', async () => {
    const counts = noRequests();
    const names = [...'abcdefghijklmnop'];
    const start = (name: string) =>
      team().join(name, countRequests(clients.connect(), counts), { count: 512 });
    for (const name of names.slice(1)) start(name);
    await team().settled(512, ...names.slice(1));
    await sleep(600); // Holds that have lasted 250 ms start a watch, and read once more.
    Object.assign(counts, noRequests());
    start('a');
    await team().settled(512, ...names);
    const moves = 512 / names.length;
    expect(counts.operations).to.be.within(moves, 12 * moves + 10 * names.length);
  });

  it('stores its workers and its assignment in format 1', async () => {
    const client = clients.connect({ holder: 'a' });
    team().join('a', client, { names: ['us', 'eu', 'us'] });
    await team().settled(2, 'a');
    const stored = await etcd.client.getAll().prefix(clients.prefix).strings();
    const entries = Object.entries(stored).map(([key, json]) => {
      const { mode, value } = JSON.parse(json);
      return [key.split('/')[1], mode, value];
    });
    const { token } = (await client.inspect('orders:workers:1852c03013819523')).holders[0]!;
    expect(entries).to.eql([
      ['orders%2Feu', 'exclusive', undefined],
      ['orders%2Fus', 'exclusive', undefined],
      [
        'orders:assignment:1852c03013819523',
        'shared',
        `{"format":1,"workers":[${token}],"owners":[0,0]}`,
      ],
      ['orders:workers:1852c03013819523', 'shared', '{"format":1}'],
    ]);
  });

  it('ignores entries of another format', async () => {
    const lease = etcd.client.lease(30);
    const record = JSON.stringify({ format: 2, workers: [1], owners: [0, 0] });
    for (const [lock, value] of [
      ['workers', record],
      ['workers', 'null'],
      ['assignment', record],
    ]) {
      const key = `${clients.prefix}orders:${lock}:2/${value!.length}`;
      await lease.put(key).value(JSON.stringify({ mode: 'shared', value }));
    }
    join('a', 2);
    await team().settled(2, 'a');
    await lease.revoke();
  });
});
