import { expect } from 'chai';
import { setTimeout as sleep } from 'node:timers/promises';
import { Election, etcdTarget, FencedError, FencedWriter, Lock } from '../../lib';
import { LockClosedError, LockUnavailableError, type Hold, type Leader } from '../../lib';
import { memoryClient } from '../../lib/testing';
import { rejection, startProxy, until, useEtcd, useServer } from '../support';
import { aborted, enqueue, next, useClients } from '../support/clients';

describe('Election', () => {
  const etcd = useEtcd();
  const proxy = useServer(() => startProxy(etcd.hosts[0]!));
  afterEach(() => proxy.heal());
  const clients = useClients(etcd);
  const electionOf = (holder = 'a') => new Election(clients.connect({ holder }), 'leader');
  const behindProxy = () => clients.connect({ hosts: proxy.host, unavailableTimeoutMs: 1000 });
  const lead = (hold: Hold) => aborted(hold.signal);
  const cutOff = () => (proxy.refuse(), proxy.cut());

  /** Becomes the leader, and returns how to resign. */
  async function elect(value?: string) {
    const [election, controller] = [electionOf(), new AbortController()];
    const run = election.run(lead, { value, signal: controller.signal });
    const { token } = await next(election, 'acquired');
    return { token, resign: () => (controller.abort(), run) };
  }

  it('shows the leader with its value and token, and hands over in order of arrival', async () => {
    const [b, c] = [electionOf('b'), electionOf('c')];
    expect(await b.leader()).to.equal(null);
    const { token, resign } = await elect('10.0.0.1:80');
    const second = await enqueue(b, () => b.run(() => c.leader()));
    const third = await enqueue(c, () => c.run(() => b.leader(), { value: '' }));
    expect(await b.leader()).to.eql({ holder: 'a', token, value: '10.0.0.1:80' });
    await resign();
    expect(await second.granted).to.eql({ holder: 'b', token: second.token, value: undefined });
    expect(await third.granted).to.eql({ holder: 'c', token: third.token, value: '' });
    expect(await b.leader()).to.equal(null);
  });

  it('fences off an earlier leader', async () => {
    const target = etcdTarget(clients.connect());
    const early = await electionOf().run((hold) => FencedWriter.open(hold.toJSON(), target));
    await electionOf().run((hold) => FencedWriter.open(hold, target));
    expect(await rejection(early.write([{ delete: 'x' }]))).to.be.instanceOf(FencedError);
  });

  it('leads under one name at once where the prefixes or the clusters differ', async () => {
    await using elsewhere = memoryClient({ prefix: clients.prefix });
    const { resign } = await elect();
    for (const client of [clients.connect({ prefix: `other-${clients.prefix}` }), elsewhere]) {
      expect(await new Election(client, 'leader').run(() => 'led')).to.equal('led');
    }
    await resign();
  });

  it('keeps an idle leader for longer than a lock would be kept', async () => {
    const election = new Election(clients.connect(), 'leader', { ttlMs: 2000 });
    const losses: string[] = [];
    election.on('lost', ({ error }) => losses.push(error.reason));
    await election.run(() => sleep(6200));
    expect(losses).not.to.include('stalled');
  });

  it('resigns on close, without waiting out the grace, and can still write as it stops', async () => {
    const client = clients.connect();
    const [election, successor] = [new Election(client, 'leader'), electionOf('b')];
    const run = election.run(async (hold) => {
      const reason = await lead(hold);
      await FencedWriter.open(hold, etcdTarget(client));
      return reason;
    });
    await next(election, 'acquired');
    const { granted } = await enqueue(successor, () => successor.run(() => 'led'));
    await client.close({ graceMs: Infinity });
    expect(await run).to.be.instanceOf(LockClosedError);
    expect(await granted).to.equal('led');
  });

  describe('after a loss', () => {
    it('campaigns again with a higher token, whether the callback returned or threw', async () => {
      const client = clients.connect();
      const tokens: number[] = [];
      const value = await new Election(client, 'leader').run(async (hold) => {
        if (tokens.push(hold.token) === 3) return 'done';
        await client.forceRelease('leader', hold.token);
        await lead(hold);
        if (tokens.length === 1) throw new Error('aborted');
        return 'cut short';
      });
      expect(value).to.equal('done');
      expect(tokens).to.eql([...new Set(tokens)].sort((a, b) => a - b));
    });

    it('starts no term in this process until the callback has settled, and lets others lead meanwhile', async () => {
      const client = clients.connect();
      const election = new Election(client, 'leader', { ttlMs: 2000 });
      const twin = new Election(clients.connect({ hosts: proxy.host }), 'leader');
      const stuck = new AbortController();
      const log: string[] = [];
      const run = election.run(async () => {
        if (log.push('term') > 1) return;
        await aborted(stuck.signal);
        log.push('settled');
      });
      const { token } = await next(election, 'acquired');
      const { granted } = await enqueue(twin, () => twin.run(() => log.push('term')));
      await client.forceRelease('leader', token);
      await until(() => election.leader().then((leader) => leader === null));
      await etcd.etcdctl('lock', `${clients.prefix}leader`, 'true');
      log.push('other');
      await sleep(2500); // Past the TTL, after which `withLock` would stop waiting for its callback.
      stuck.abort();
      await Promise.all([run, granted]);
      expect(log).to.eql(['term', 'other', 'settled', 'term', 'term']);
    });

    it('lasts through an outage', async () => {
      const election = new Election(behindProxy(), 'leader', { ttlMs: 2000 });
      election.on('failed', () => proxy.heal());
      const reasons: string[] = [];
      await election.run(async (hold) => {
        if (reasons.length > 0) return;
        cutOff();
        reasons.push((await lead(hold)).reason);
      });
      expect(reasons).to.eql(['expired']);
    });

    it('gives up where a target has seen a token that etcd has yet to issue', async () => {
      const target = etcdTarget(clients.connect());
      await FencedWriter.open({ name: 'leader', token: 2 ** 40 }, target);
      const error = await rejection(electionOf().run((hold) => FencedWriter.open(hold, target)));
      expect(error).to.include({ reason: 'fenced' });
      expect(await electionOf().leader()).to.equal(null);
    });
  });

  it('says so where etcd has never answered', async () => {
    cutOff();
    const election = new Election(behindProxy(), 'leader');
    const calls = [election.run(lead), election.leader(), election.observe().next()];
    for (const error of await Promise.all(calls.map(rejection))) {
      expect(error).to.be.instanceOf(LockUnavailableError);
    }
  });

  it('refuses a value that is not text of at most 1,024 bytes', async () => {
    for (const value of [80, 'x'.repeat(1025)] as any[]) {
      expect((await rejection(electionOf().run(lead, { value }))).message).to.match(/^value must/);
    }
  });

  describe('observe', () => {
    const watchers = async () => (await etcd.metrics()).watchers;

    function follow(election: Election, signal?: AbortSignal) {
      const seen: (Leader['value'] | null)[] = [];
      const ended = (async () => {
        for await (const leader of election.observe({ signal })) seen.push(leader && leader.value);
      })();
      return { seen, ended, sees: (count: number) => until(() => seen.length >= count) };
    }

    it('yields each change of leader, and nothing for a candidate who only waits', async () => {
      const { seen, sees } = follow(electionOf());
      await sees(1);
      const first = await elect('one');
      await sees(2);
      const second = electionOf();
      const { granted } = await enqueue(second, () => second.run(() => sees(3), { value: 'two' }));
      await first.resign();
      await granted;
      await sees(4);
      expect(seen).to.eql([null, 'one', 'two', null]);
    });

    it('gives a slow reader the leader of the moment', async () => {
      const leaders = electionOf().observe();
      await leaders.next();
      await (await elect('one')).resign();
      await elect('two');
      expect((await leaders.next()).value).to.include({ value: 'two' });
    });

    it('lasts through an outage in which the leader changes and etcd compacts', async () => {
      const first = await elect('one');
      const client = behindProxy();
      const { seen, sees } = follow(new Election(client, 'leader'));
      await sees(1);
      cutOff();
      await first.resign();
      const { token } = await elect('two');
      await etcd.client.kv.compact({ revision: token, physical: true });
      await sleep(6500); // Its next read falls due, and outlasts unavailableTimeoutMs.
      expect(await rejection(new Lock(client, 'x').acquire())).to.be.instanceOf(
        LockUnavailableError,
      );
      proxy.heal();
      await sees(2);
      expect(seen).to.eql(['one', 'two']);
    });

    it('ends, and stops watching, with its signal, a break or close', async () => {
      const client = clients.connect();
      const [election, controller] = [new Election(client, 'leader'), new AbortController()];
      await until(async () => (await watchers()) === 0);
      // Observers of one name share a watch.
      const signalled = follow(election, controller.signal);
      const closed = follow(new Election(client, 'second'));
      for await (const leader of new Election(client, 'third').observe()) {
        expect(leader).to.equal(null);
        await until(async () => (await watchers()) === 3);
        break;
      }
      controller.abort();
      await signalled.ended;
      await until(async () => (await watchers()) === 1);
      await client.close();
      await closed.ended;
      expect(await election.observe().next()).to.include({ done: true });
    });
  });
});
