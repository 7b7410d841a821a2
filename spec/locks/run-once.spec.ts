import { expect } from 'chai';
import { once } from 'node:events';
import {
  Lock,
  WriteUnknownError,
  type Hold,
  type LockClient,
  type LockClientOptions,
  type LockName,
} from '../../lib';
import { rejection, startProxy, until, useEtcd, useServer } from '../support';
import { useClients } from '../support/clients';

const RAN = { ran: true, value: 'done' };
const SKIPPED = { ran: false };
const DAY_S = 86_400;
const job = () => 'done';

describe('runOnce', () => {
  const etcd = useEtcd();
  const proxy = useServer(() => startProxy(etcd.hosts[0]!));
  afterEach(() => proxy.heal());
  const clients = useClients(etcd);
  const lockOf = (name: LockName = 'job', options: LockClientOptions = {}) =>
    new Lock(clients.connect(options), name);
  const records = async () =>
    (await etcd.client.getAll().prefix(`${clients.prefix}%%/once/`).exec()).kvs;

  it('runs a job once among many callers, then and later', async () => {
    const locks = [lockOf(), lockOf(), lockOf()];
    let runs = 0;
    const calls = Array.from({ length: 30 }, (_, i) =>
      locks[i % 3]!.runOnce('monday', () => ++runs),
    );
    expect((await Promise.all(calls)).filter(({ ran }) => ran)).to.eql([{ ran: true, value: 1 }]);
    expect(await lockOf().runOnce('monday', () => ++runs)).to.eql(SKIPPED);
    expect(runs).to.equal(1);
  });

  it('tells runs apart by their names and id, however alike they look', async () => {
    const runs = [
      ['a', 'b'],
      ['a', 'b/c'],
      ['a/b', 'c'],
      [['a', 'b'], 'c'],
      ['a', 'b%2Fc'],
    ] as const;
    for (const [name, id] of runs) expect(await lockOf(name).runOnce(id, job)).to.eql(RAN);
    expect(await lockOf(['b', 'a']).runOnce('c', job)).to.eql(SKIPPED);
  });

  it("answers for an id that is on record without waiting for another id's run", async () => {
    await lockOf().runOnce('monday', job);
    const meanwhile = () => lockOf().runOnce('monday', job, { timeoutMs: 0 });
    expect(await lockOf().runOnce('tuesday', meanwhile)).to.eql({ ran: true, value: SKIPPED });
  });

  describe('does not record a run', () => {
    afterEach(async () => expect(await lockOf().runOnce('run', job)).to.eql(RAN));

    it('that threw', async () => {
      expect(await rejection(lockOf().runOnce('run', () => Promise.reject('mine')))).to.equal(
        'mine',
      );
    });

    it('that was aborted, although it returned', async () => {
      const controller = new AbortController();
      const run = lockOf().runOnce('run', () => controller.abort(), { signal: controller.signal });
      expect(await rejection(run)).to.equal(controller.signal.reason);
    });

    it('that released its own hold', async () => {
      const error = await rejection(lockOf().runOnce('run', (hold) => hold.release()));
      expect(error).to.include({ reason: 'released', completed: true });
    });

    it('whose entry was removed, although it has not heard yet', async () => {
      const client = clients.connect();
      const run = lockOf(['job', 'other']).runOnce('run', (hold) =>
        client.forceRelease('other', hold.token),
      );
      expect(await rejection(run)).to.include({ reason: 'revoked', completed: true, value: true });
      expect(await records()).to.eql([]);
    });
  });

  it('succeeds where the reply to its record is lost', async () => {
    const lock = lockOf('job', { hosts: proxy.host });
    await lock.runOnce('first', job);
    const run = lock.runOnce('run', () => (proxy.swallow('down'), 'done'));
    await until(async () => (await records()).length === 2);
    await etcd.client.delete().prefix(`${clients.prefix}job/`);
    proxy.heal();
    expect(await run).to.eql(RAN);
  });

  it('says that the work is complete but may run again, where etcd cannot be reached to record it', async () => {
    const client = clients.connect({ hosts: proxy.host, unavailableTimeoutMs: 1500 });
    const lock = new Lock(client, 'job', { ttlMs: 3000 });
    const error = await rejection(lock.runOnce('run', () => (proxy.refuse(), proxy.cut())));
    expect(error).to.be.instanceOf(WriteUnknownError);
    expect(error.message).to.include('run "run" of lock "job", whose work is complete');
  });

  describe('the record', () => {
    it('is format 1, under its name and id', async () => {
      const before = Date.now();
      const run = await lockOf('a/b', { holder: 'me' }).runOnce('2030/01', (hold) => hold.token);
      const [record] = await records();
      expect(`${record!.key}`).to.equal(`${clients.prefix}%%/once/a%2Fb/2030%2F01`);
      const { startedAt, completedAt, ...rest } = JSON.parse(`${record!.value}`);
      expect(rest).to.eql({ format: 1, holder: 'me', token: run.ran && run.value, attempts: 1 });
      expect(completedAt).to.be.within(before, Date.now());
      expect(startedAt).to.be.within(before, completedAt);
    });

    it('counts whatever its value, as a later format will', async () => {
      await etcd.client.put(`${clients.prefix}%%/once/job/run`).value('?');
      expect(await lockOf().runOnce('run', job)).to.eql(SKIPPED);
    });

    it('outlives its client by 30 days, on a lease that it shares', async () => {
      const client = clients.connect();
      for (const id of 'abc') await new Lock(client, 'job').runOnce(id, job);
      await client.close();
      const [ID, ...others] = (await records()).map(({ lease }) => lease);
      expect(others).to.eql([ID, ID]);
      const { TTL } = await etcd.client.leaseClient.leaseTimeToLive({ ID });
      expect(Number(TTL)).to.be.within(30 * DAY_S, 31 * DAY_S);
    });

    it('lapses after keepMs and no sooner, or never', async () => {
      const lock = lockOf();
      await lock.runOnce('kept', job, { keepMs: Infinity });
      let recordedAt = 0;
      await lock.runOnce('run', () => (recordedAt = performance.now()), { keepMs: 2500 });
      await until(async () => (await records()).length === 1);
      expect(performance.now() - recordedAt).to.be.above(2500);
      expect(await lock.runOnce('run', job, { keepMs: 2500 })).to.eql(RAN);
      expect((await records())[0]).to.include({ lease: '0' });
    });

    it('gets a new lease where the shared one was revoked', async () => {
      const lock = lockOf();
      await lock.runOnce('first', job);
      await etcd.client.leaseClient.leaseRevoke({ ID: (await records())[0]!.lease });
      expect([await lock.runOnce('run', job), await lock.runOnce('run', job)]).to.eql([
        RAN,
        SKIPPED,
      ]);
    });

    /** Makes it seem that etcd has counted down this much since the stopwatch was last read. */
    async function letPass(seconds: number) {
      const key = `${clients.prefix}%%/once-stopwatch/reading`;
      const reading: any = await etcd.client.get(key).json();
      reading.remainingSeconds += seconds;
      await etcd.client.put(key).value(JSON.stringify(reading)).ignoreLease();
    }
    const ids = async () => (await records()).map(({ key }) => `${key}`.split('/').pop());

    it('is removed once it is overdue, although etcd has restarted its lease', async () => {
      await lockOf().runOnce('swept', job, { keepMs: DAY_S * 1000 });
      await lockOf().runOnce('spared', job, { keepMs: 2 * DAY_S * 1000 });
      await letPass(1.5 * DAY_S);
      await lockOf().runOnce('run', job);
      expect(await ids()).to.eql(['run', 'spared']);
      const expiries = await etcd.keys(`${clients.prefix}%%/once-expiry/`);
      expect(expiries).to.have.length(2);
      expect(expiries[0]).to.match(/\/\d{12}-[\da-f]+$/);
    });

    for (const days of [-400, 400]) {
      it(`is kept where one client's clock is ${days} days out`, async () => {
        const keepMs = 3_600_000;
        await lockOf().runOnce('before', job, { keepMs });
        const { now } = Date;
        Date.now = () => now() + days * DAY_S * 1000;
        await lockOf()
          .runOnce('skewed', job, { keepMs })
          .finally(() => (Date.now = now));
        await lockOf().runOnce('after', job, { keepMs });
        expect(await ids()).to.eql(['after', 'before', 'skewed']);
      });
    }
  });

  describe('inside a reentrant hold on more names', () => {
    const reentrant = (client: LockClient, name: LockName) =>
      new Lock(client, name, { reentrant: true });

    it('records each run under the names of its own lock', async () => {
      const client = clients.connect();
      const runs: string[] = [];
      const run = (name: string) => reentrant(client, name).runOnce('jan', () => runs.push(name));
      await reentrant(client, ['a', 'b']).withLock(async () => [await run('a'), await run('b')]);
      await run('a');
      expect(runs).to.eql(['a', 'b']);
    });

    it('makes a run once where two calls start together', async () => {
      const lock = reentrant(clients.connect(), 'a');
      const both = await lock.withLock(() =>
        Promise.all([lock.runOnce('jan', job), lock.runOnce('jan', job)]),
      );
      expect(both).to.eql([RAN, SKIPPED]);
    });

    it('rejects both calls, and nothing else, where the hold is lost during the first', async () => {
      const client = clients.connect();
      const lock = reentrant(client, 'a');
      const lose = (hold: Hold<any>) =>
        Promise.all([client.forceRelease('a', hold.token), once(hold.signal, 'abort')]);
      let both!: Promise<any[]>;
      const start = () =>
        Promise.all([lose, job].map((fn) => rejection(lock.runOnce('jan', fn as never))));
      await rejection(lock.withLock(() => (both = start())));
      expect((await both).map(({ reason }) => reason)).to.eql(['revoked', 'revoked']);
    });

    it('refuses a run that is nested in itself', async () => {
      const lock = reentrant(clients.connect(), 'a');
      const error = await rejection(lock.runOnce('jan', () => lock.runOnce('jan', job)));
      expect(`${error}`).to.match(/^RangeError.*same run id/);
      expect(await lock.runOnce('jan', () => lock.runOnce('feb', job))).to.eql({
        ran: true,
        value: RAN,
      });
    });
  });

  it('takes the name of an event as a run id, and the emitter points to it', async () => {
    const lock = lockOf();
    const released = once(lock, 'released');
    expect(await lock.runOnce('failed', job)).to.eql(RAN);
    expect((await released)[0]).to.include({ name: 'job' });
    expect(() => lock.once('monday' as never, job as never)).to.throw(
      TypeError,
      /"monday".*runOnce/,
    );
    expect(() => (lock as any).once('failed', job, {})).to.throw(TypeError, /runOnce/);
    expect(() => lock.on('connected' as never, job as never)).to.throw(TypeError, /"connected"/);
    expect(lock.eventNames()).to.eql([]);
  });

  it('refuses a bad id, callback or keepMs', async () => {
    const refusal = async (...args: any[]) =>
      `${await rejection((lockOf() as any).runOnce(...args))}`;
    expect(await refusal('', job)).to.match(/^RangeError: runId/);
    expect(await refusal(new Date(), job)).to.match(/^TypeError: runId/);
    expect(await refusal('run')).to.match(/^TypeError: The callback/);
    expect(await refusal('run', job, { keepMs: 30 })).to.match(/^RangeError: keepMs/);
    expect(await refusal('run', job, { mode: 'shared' })).to.match(/^TypeError.*"mode"/);
  });
});
