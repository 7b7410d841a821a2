import { expect } from 'chai';
import { setTimeout as sleep } from 'node:timers/promises';
import { Election, Lock, LockUnavailableError } from '../../lib';
import {
  aborted,
  hasSettled,
  LONG,
  rejection,
  renewal,
  SHORT,
  until,
  useScenarios,
} from './support';

describe('Late and lost messages about entries', () => {
  const scenario = useScenarios();

  scenario('a join that arrives after its caller has come and gone changes nothing', async (s) => {
    const { relay, lock } = await s.relayed();
    const late = relay.holdRequest('join');
    await lock.withLock(() => undefined, { signal: s.signal });
    await (await late).deliver();
    expect(await s.entries()).to.eql([]);
  });

  scenario('a join that arrives after its caller gave up changes nothing', async (s) => {
    const { relay, lock } = await s.relayed();
    const controller = new AbortController();
    const failed = rejection(lock.acquire({ signal: controller.signal }));
    const late = await relay.holdRequest('join');
    controller.abort();
    await failed;
    await (await relay.holdReply('leave')).deliver();
    await late.deliver();
    expect(await s.entries()).to.eql([]);
  });

  for (const timeoutMs of [Infinity, 0]) {
    const call = timeoutMs ? 'a join' : 'a try';
    scenario(`${call} whose reply is lost is not blocked by its own entry`, async (s) => {
      const { relay, client, lock } = await s.relayed();
      const granted = s.acquire(lock, { timeoutMs });
      (await relay.holdReply('join')).cut();
      await using hold = await granted;
      const { holders, waiters } = await client.inspect('job');
      expect([...holders, ...waiters].map(({ token }) => token)).to.eql([hold.token]);
    });
  }

  scenario('a try ends where etcd answers every request but its joins', async (s) => {
    const { relay } = await s.relayed();
    const client = s.client({ hosts: relay.host, unavailableTimeoutMs: 8000 });
    relay.rules.set('join', (call) => call.cut());
    const error = await rejection(new Lock(client, 'job', LONG).tryAcquire());
    expect(error).to.be.instanceOf(LockUnavailableError);
    expect(error.message).to.include('none to join the queue');
  });

  scenario('a campaign outlasts joins that go unanswered for that long', async (s) => {
    const { relay } = await s.relayed();
    const client = s.client({ hosts: relay.host, unavailableTimeoutMs: 8000 });
    const election = new Election(client, 'job', LONG);
    relay.rules.set('join', (call) => call.cut());
    election.once('failed', () => relay.rules.clear());
    expect(await election.run(() => 'led')).to.equal('led');
  });

  scenario('a lost reply to the write of the guard is made up for', async (s) => {
    const { relay, lock } = await s.relayed();
    const granted = s.acquire(lock);
    const late = await relay.holdRequest('join');
    late.cut();
    (await relay.holdReply('Txn')).cut();
    await (await granted).release();
    await late.deliver();
    expect(await s.entries()).to.eql([]);
  });

  scenario('a release that arrives late spares the hold that uses its key again', async (s) => {
    const { relay, client, lock } = await s.relayed();
    const first = await s.acquire(lock);
    const keys = await s.entries();
    const released = first.release();
    const late = await relay.holdRequest('leave');
    late.cut();
    await released;
    await using second = await s.acquire(lock);
    expect(await s.entries()).to.eql(keys);
    await late.deliver();
    expect(await client.isCurrent('job', second.token)).to.equal(true);
  });

  scenario('a release whose reply is lost is no loss', async (s) => {
    const { relay, lock } = await s.relayed();
    const run = lock.withLock(() => 'result');
    (await relay.holdReply('leave')).cut();
    expect(await run).to.equal('result');
  });

  scenario('an entry that cannot be deleted is not kept alive by its neighbours', async (s) => {
    const { relay, client, lock } = await s.relayed({ ...SHORT, ttlMs: 6000 });
    const other = new Lock(client, 'other', { ...SHORT, ttlMs: 6000 });
    const [hold, neighbour] = await until(async () => {
      const holds = await Promise.all([s.acquire(lock), s.acquire(other)]);
      // Joins that share a transaction share a lease.
      if (holds[0].token === holds[1].token) return holds;
      await Promise.all(holds.map((each) => each.release()));
    });
    relay.rules.set('leave', () => undefined);
    await hold.release();
    await s.lock().withLock(() => undefined);
    expect(await aborted(neighbour.signal)).to.include({ reason: 'expired' });
  });

  scenario('a release that keeps failing is retried with a backoff', async (s) => {
    const { relay, lock } = await s.relayed();
    relay.rules.set('leave', (call) => call.cut());
    const startedAt = performance.now();
    await lock.withLock(() => undefined);
    relay.rules.clear();
    expect(relay.of('leave').length).to.be.below(5 + (performance.now() - startedAt) / 150);
  });

  scenario('connections that are cut again and again lose no caller', async (s) => {
    const proxy = await s.proxy();
    const locks = [1, 2, 3].map(() => s.lock(LONG, { hosts: proxy.host }));
    const tokens: number[] = [];
    let inside = 0;
    const turn = async ({ token }: { token: number }) => {
      expect(++inside).to.equal(1);
      // The cut falls on the release, and on whatever the other callers have in flight.
      if (tokens.push(token) % 4 === 0) setTimeout(() => proxy.cut(), 2 + (tokens.length % 5));
      await sleep(2);
      inside--;
    };
    const work = async (lock: Lock) => {
      for (let round = 0; round < 8; round++) await lock.withLock(turn, { signal: s.signal });
    };
    await Promise.all([...locks, ...locks].map(work));
    expect(tokens).to.eql([...new Set(tokens)].sort((a, b) => a - b));
    expect(tokens).to.have.length(48);
  });
});

describe('Late and lost messages about leases', () => {
  const scenario = useScenarios();

  scenario('a keepalive that is answered after the release revives nothing', async (s) => {
    const { relay, lock } = await s.relayed({});
    const hold = await s.acquire(lock);
    const events: string[] = [];
    const keepAlive = await relay.holdReply('LeaseKeepAlive');
    for (const event of ['lost', 'renewed'] as const) lock.on(event, () => events.push(event));
    await hold.release();
    await keepAlive.deliver();
    const keepAlives = relay.of('LeaseKeepAlive').length;
    await until(async () => !(await s.etcd.client.leaseClient.leaseLeases()).leases.length);
    expect(relay.of('LeaseKeepAlive')).to.have.length(keepAlives);
    expect([events, s.timers, hold.signal.aborted]).to.eql([[], 0, false]);
  });

  scenario('a keepalive that hangs costs no hold', async (s) => {
    const { relay, lock } = await s.relayed({});
    await using hold = await s.acquire(lock);
    await relay.holdRequest('LeaseKeepAlive');
    await renewal(lock, hold);
    expect(hold.held).to.equal(true);
  });

  scenario('a renewal counts from when it was sent, not from when it was answered', async (s) => {
    const { relay, lock } = await s.relayed({});
    await using hold = await s.acquire(lock);
    const keepAlive = await relay.holdReply('LeaseKeepAlive');
    await sleep(500);
    void keepAlive.deliver();
    await renewal(lock, hold);
    expect(hold.remainingMs).to.be.at.most(9000 - 490);
  });

  scenario('a lease whose grant is answered after its TTL carries no hold', async (s) => {
    const { relay, client, lock } = await s.relayed(SHORT);
    relay.rules.set('LeaseGrant', (call) => {
      call.holdReplies();
      void call.forward().then(() => sleep(SHORT.ttlMs + 600).then(() => call.deliver()));
    });
    const granted = s.acquire(lock);
    await until(() => relay.of('LeaseGrant').length);
    await sleep(SHORT.ttlMs + 1500);
    expect([await hasSettled(granted), relay.of('join')]).to.eql([false, []]);
    relay.rules.clear();
    await using hold = await granted;
    expect(await client.isCurrent('job', hold.token)).to.equal(true);
  });

  scenario('a waiter whose turn is reported after its lease ran out does not enter', async (s) => {
    const first = await s.acquire(s.lock());
    const proxy = await s.proxy();
    const late = await s.enqueue(s.lock(SHORT, { hosts: proxy.host }));
    proxy.hold('down');
    await first.release();
    const second = await s.acquire(s.lock());
    proxy.release();
    await until(async () => (await s.entries()).length === 2);
    expect(await hasSettled(late.granted)).to.equal(false);
    await second.release();
    await (await late.granted).release();
  });
});
