import { expect } from 'chai';
import { Lock, type LockName, type RunInfo } from '../../lib';
import { memoryClient } from '../../lib/testing';
import { rejection, useEtcd } from '../support';
import { useClients } from '../support/clients';

const job = () => 'done';
const fail = () => Promise.reject(new TypeError('no luck'));

async function all(runs: AsyncIterable<RunInfo>): Promise<RunInfo[]> {
  const found: RunInfo[] = [];
  for await (const run of runs) found.push(run);
  return found;
}

describe('client.runs', () => {
  const etcd = useEtcd();
  const clients = useClients(etcd);
  const lockOf = (name: LockName = 'job') => new Lock(clients.connect({ holder: 'me' }), name);
  const runs = (name: LockName = 'job') => all(clients.connect().runs(name));
  const summary = async (name?: LockName) =>
    (await runs(name)).map(({ id, state, attempts }) => `${id} ${state} ${attempts}`);

  it('shows each run with its last attempt, newest first', async () => {
    const lock = lockOf();
    const before = new Date();
    await rejection(lock.runOnce('a/1%', fail));
    const run = await lock.runOnce('a/1%', (hold) => hold.token);
    for (let n = 0; n < 2; n++) await rejection(lock.runOnce('b', fail));
    const stop = new AbortController();
    await rejection(lock.runOnce('c', () => stop.abort(), { signal: stop.signal }));
    expect(await lock.runOnce('d', () => summary())).to.eql({
      ran: true,
      value: ['d running 1', 'c interrupted 1', 'b failed 2', 'a/1% succeeded 2'],
    });
    const oldest = (await runs()).at(-1)!;
    const token = run.ran && run.value;
    expect(oldest).to.include({ holder: 'me', token, error: 'TypeError: no luck' });
    expect(oldest.startedAt).to.be.within(before, oldest.endedAt!);
  });

  it('keeps the runs of one name apart from those of several', async () => {
    await lockOf('a').runOnce('b/c', job);
    await lockOf(['a', 'b']).runOnce('c', job);
    await rejection(lockOf(['a', 'b']).runOnce('d', fail));
    expect(await summary('a')).to.eql(['b/c succeeded 1']);
    expect(await summary(['b', 'a'])).to.eql(['d failed 1', 'c succeeded 1']);
  });

  it('shows a run whose holder has vanished as lost', async () => {
    const record = { format: 1, state: 'running', attempts: 1, holder: 'gone', token: 2 };
    await etcd.client.put(`${clients.prefix}%%/once-attempt/job/a`).value(JSON.stringify(record));
    expect(await lockOf().withLock(() => summary())).to.eql(['a lost 1']);
  });

  it('shows what release 0.1 recorded, over an earlier failure, and a record of any value', async () => {
    await rejection(lockOf().runOnce('a', fail));
    const value = '{"format":1,"holder":"web-1:4242","token":1893,"completedAt":1893456000000}';
    await etcd.client.put(`${clients.prefix}%%/once/job/a`).value(value);
    await etcd.client.put(`${clients.prefix}%%/once/job/b`).value('null');
    const unknown = { attempts: null, startedAt: null, error: null, skippedThrough: null };
    const common = { state: 'succeeded', ...unknown };
    expect(await runs()).to.eql([
      { id: 'b', ...common, holder: null, token: null, endedAt: null },
      { id: 'a', ...common, holder: 'web-1:4242', token: 1893, endedAt: new Date(1893456000000) },
    ]);
  });

  it('goes on over several pages', async () => {
    await using client = memoryClient();
    const lock = new Lock(client, 'job');
    const ids = Array.from({ length: 2100 }, (_, n) => String(n));
    for (const id of ids) await lock.runOnce(id, +id % 2 ? job : fail).catch(() => undefined);
    expect((await all(client.runs('job'))).map(({ id }) => id)).to.eql(ids.reverse());
  });
});
