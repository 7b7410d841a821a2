import { expect } from 'chai';
import { setTimeout as sleep } from 'node:timers/promises';
import { Lock, LockUnavailableError } from '../../lib';
import { FAILOVER_MS } from '../../lib/store/store';
import { hasSettled, LONG, rejection, renewal, until, useScenarios } from './support';

const TTL_MS = 10_000;

describe('Of three members', () => {
  const scenario = useScenarios({ members: 3 });

  for (const fault of ['kill', 'freeze'] as const) {
    scenario(`to ${fault} two stops grants and ends holds, until they are back`, async (s) => {
      const hold = await s.acquire(s.lock({}));
      const waiter = await s.enqueue(s.lock({}, { unavailableTimeoutMs: Infinity }));
      const { signal } = hold;
      const victims = await s.followers();
      await Promise.all(victims.map((member) => member[fault]()));
      const told = sleep(TTL_MS).then(() => signal.reason);

      const free = new Lock(s.client({ unavailableTimeoutMs: 5000 }), 'free');
      for (const error of await Promise.all([free.acquire(), free.tryAcquire()].map(rejection))) {
        expect(error).to.be.instanceOf(LockUnavailableError);
        expect(error.hosts).to.eql(s.etcd.hosts);
      }
      expect(await told).to.include({ reason: 'expired' });
      expect(await hasSettled(waiter.granted)).to.equal(false);

      await Promise.all(victims.map((member) => member[fault === 'kill' ? 'start' : 'thaw']()));
      await using resumed = await waiter.granted;
      expect(resumed.token).to.be.above(hold.token);
      await until(() => free.withLock(() => true));
    });
  }

  scenario('a leader that is cut off renews no hold, though it acknowledges', async (s) => {
    const victims = await s.followers();
    const { relay, lock } = await s.relayed({}, await s.etcd.leader());
    const hold = await s.acquire(lock);
    const keepAlive = await relay.holdRequest('LeaseKeepAlive');
    await Promise.all(victims.map((member) => member.freeze()));
    expect(await keepAlive.deliver()).not.to.have.property('grpc-status');
    expect(await rejection(renewal(lock, hold))).to.include({ reason: 'expired' });
    await Promise.all(victims.map((member) => member.thaw()));
  });

  for (const fault of ['kill', 'freeze'] as const) {
    scenario(`to ${fault} the first before the first call does not hold that up`, async (s) => {
      const [victim] = await s.followers();
      await victim![fault]();
      const hosts = [victim!.host, ...s.etcd.hosts];
      // No new client that waited out a call to the first member could ever do it in this time.
      await until(() => s.lock(LONG, { hosts }).withLock(() => true, { timeoutMs: FAILOVER_MS }));
    });
  }
});
