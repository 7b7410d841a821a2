import { expect } from 'chai';
import { Lock, LockUnavailableError, type Hold } from '../../lib';
import { LONG, rejection, useScenarios } from './support';
import type { Scene } from './support/scene';

const REMOVALS = {
  deleted: (s: Scene, hold: Hold) => s.client().forceRelease('job', hold.token),
  revoked: (s: Scene, hold: Hold) => s.revoke(hold.token),
};

describe('A release that gets no answer at first', () => {
  const scenario = useScenarios();

  for (const [how, remove] of Object.entries(REMOVALS)) {
    scenario(`finds out that the entry was ${how} while the connection was dead`, async (s) => {
      const proxy = await s.proxy();
      const lock = s.lock(LONG, { hosts: proxy.host });
      const events: string[] = [];
      lock.on('lost', () => events.push('lost')).on('released', () => events.push('released'));
      const run = lock.withLock(async (hold) => {
        for (const connection of proxy.connections) connection.swallow();
        await remove(s, hold);
        await s.lock().withLock(() => 'the rival has been and gone');
        return 'done';
      });
      expect(await rejection(run)).to.include({
        reason: 'revoked',
        completed: true,
        value: 'done',
      });
      expect(events).to.eql(['lost']);
    });
  }

  scenario('is clean where only its reply was lost, and a rival has entered since', async (s) => {
    const { relay, lock } = await s.relayed();
    const run = lock.withLock(() => 'done');
    const release = await relay.holdReply('leave');
    await using rival = await s.acquire(s.lock());
    release.cut();
    expect([await run, rival.held]).to.eql(['done', true]);
  });
});

describe('A cluster that goes back to a snapshot', () => {
  const scenario = useScenarios();

  scenario('costs a client its holds at its first reply, and serves it afterwards', async (s) => {
    const client = s.client();
    const hold = await s.acquire(new Lock(client, 'job', LONG));
    const snapshot = await s.etcd.snapshot();
    for (let cycles = 0; cycles < 5; cycles++) await new Lock(client, 'other').withLock(() => {});
    await s.etcd.restore(snapshot);
    await client.ping();
    expect(hold.signal.reason).to.include({ reason: 'revoked' });
    // The snapshot has brought back the entry, whose lease would now run out.
    await client.forceRelease('job', hold.token);
    expect(await new Lock(client, 'job').withLock(() => 'again')).to.equal('again');
  });
});

describe('A read that fails while etcd answers all else', () => {
  const scenario = useScenarios();

  scenario('ends, and costs no hold', async (s) => {
    const { relay } = await s.relayed();
    const client = s.client({ hosts: relay.host, unavailableTimeoutMs: 3000 });
    await using hold = await s.acquire(new Lock(client, 'job'));
    relay.rules.set('Txn', (call) =>
      call.request.includes('unlucky') ? call.cut() : call.forward(),
    );
    const error = await rejection(client.inspect('unlucky'));
    expect(error).to.be.instanceOf(LockUnavailableError);
    expect(error.message).to.include('none to make this read');
    expect(hold.held).to.equal(true);
  });
});
