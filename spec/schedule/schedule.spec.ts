import { once } from 'node:events';
import { mock } from 'node:test';
import { install } from '@sinonjs/fake-timers';
import { expect } from 'chai';
import { LockClosedError, LockClusterError, LockUnavailableError, Schedule } from '../../lib';
import type { Hold, LockClient, ScheduledRun, ScheduleOptions } from '../../lib';
import { memoryClient } from '../../lib/testing';
import { Child, freePorts, rejection, ROOT, startProxy, until } from '../support';
import { useEtcd, useServer } from '../support';
import { useClients } from '../support/clients';

const EVERY_SECOND = '* * * * * *';

describe('Schedule', () => {
  const etcd = useEtcd();
  const proxy = useServer(() => startProxy(etcd.hosts[0]!));
  afterEach(() => proxy.heal());
  const clients = useClients(etcd);
  const scheduleOf = (options: Partial<ScheduleOptions> = {}, client = clients.connect()) =>
    new Schedule(client, 'job', { cron: EVERY_SECOND, ...options });
  const stored = (key: string): Promise<any> =>
    etcd.client.get(`${clients.prefix}%%/${key}`).json();

  /** Runs a schedule until its first attempt has ended, and settles as that did. */
  async function inFirstRun<T>(client: LockClient, fn: (hold: Hold, run: ScheduledRun) => T) {
    const stop = new AbortController();
    let result!: Promise<Awaited<T>>;
    const job = async (hold: Hold, run: ScheduledRun) => {
      result = Promise.resolve(fn(hold, run));
      await result.finally(() => stop.abort());
    };
    await scheduleOf({}, client).run(job, { signal: stop.signal });
    return result;
  }

  it('makes each due time once and in order among three replicas, and through an outage', async () => {
    const stop = new AbortController();
    const done: number[] = [];
    const running = [1, 2, 3].map(() => {
      const client = clients.connect({ hosts: proxy.host, unavailableTimeoutMs: 300 });
      const job = (_: Hold, run: ScheduledRun) => done.push(run.dueAt.getTime());
      return scheduleOf({ catchUp: 'all' }, client).run(job, { signal: stop.signal });
    });
    await until(async () => done.length > 1 && (await stored('schedule/job')).owed.length === 0);
    proxy.refuse();
    proxy.cut();
    await until(() => Date.now() > done.at(-1)! + 3000);
    proxy.heal();
    await until(() => done.length >= 6);
    stop.abort();
    await Promise.all(running);
    expect(done).to.eql(done.map((_, index) => done[0]! + index * 1000));
  });

  it('stores its state, its clock and an attempt in format 1, and no failure where 0.1 looks', async () => {
    const schedule = scheduleOf({ backoffMs: 3_600_000 }, clients.connect({ holder: 'me' }));
    const failed = once(schedule, 'attemptFailed');
    void schedule.run((_, run) => run.save({ page: 2 }).then(() => Promise.reject('no luck')));
    const [{ id, dueAt }] = await failed;

    const { clock, ...state } = await stored('schedule/job');
    const timing = { cron: EVERY_SECOND, timeZone: 'UTC' };
    expect(state).to.eql({ format: 1, ...timing, plannedThrough: +dueAt, owed: [+dueAt] });
    expect(clock).to.have.keys('id', 'offsetMs', 'correctionMs');
    const { votes, ...agreement } = await stored('schedule-clock/agreement');
    expect(agreement).to.include({ format: 1, correctionMs: 0 });
    expect(agreement).to.have.keys(
      'format',
      'offsetMs',
      'epoch',
      'establishedSeconds',
      'correctionMs',
    );
    expect(votes[0]).to.have.keys('voter', 'offsetMs', 'firstSeconds', 'lastSeconds', 'epoch');
    const { token, startedAt, endedAt, retryAt, ...attempt } = await stored(
      `once-attempt/job/${id}`,
    );
    const failure = { state: 'retrying', attempts: 1, holder: 'me', error: 'no luck' };
    expect(attempt).to.eql({ format: 1, ...failure, checkpoint: { page: 2 } });
    expect([token, startedAt, endedAt, retryAt].every(Number.isSafeInteger)).to.equal(true);
    expect(await etcd.keys(`${clients.prefix}%%/once/`)).to.eql([]);
  });

  it('refuses a state in a format that it does not know', async () => {
    await etcd.client.put(`${clients.prefix}%%/schedule/job`).value('{"format":2}');
    expect(await rejection(scheduleOf().run(() => undefined))).to.be.instanceOf(LockClusterError);
  });

  it('refuses a checkpoint from a holder whose entry is gone, although it has not heard yet', async () => {
    const client = clients.connect();
    const [id, error] = await inFirstRun(client, async (hold, run) => {
      await run.save('held');
      await client.forceRelease('job', hold.token);
      return [run.id, await rejection(run.save('stale'))];
    });
    expect(error).to.include({ code: 'LOCK_LOST', reason: 'revoked' });
    expect(await stored(`once-attempt/job/${id}`)).to.include({ checkpoint: 'held' });
  });

  it('stores checkpoints in order and as they were, and refuses what it cannot store', async () => {
    await inFirstRun(clients.connect(), async (_, { id, save }) => {
      const place = { n: 0 };
      const saves = [1, 2, 3].map((n) => save(Object.assign(place, { n })));
      place.n = 9;
      await Promise.all(saves);
      expect((await stored(`once-attempt/job/${id}`)).checkpoint).to.eql({ n: 3 });
      await save('x'.repeat(16_382));
      expect(`${await rejection(save('x'.repeat(16_383)))}`).to.match(/^RangeError.*16384 bytes/);
      expect(`${await rejection(save(undefined))}`).to.match(/^TypeError.*JSON value/);
    });
  });

  it('warns of a run that has used its attempts, where no one listens', async () => {
    const warned = once(process, 'warning');
    void scheduleOf({ attempts: 1 }).run(() => Promise.reject(new Error('no luck')));
    expect(`${(await warned)[0]}`).to.match(/^ScheduleWarning: Run .* "job".*no luck/);
  });

  it('rejects where etcd has never answered, or the client is closed', async () => {
    const [port] = await freePorts(1);
    const client = clients.connect({ hosts: `127.0.0.1:${port}`, unavailableTimeoutMs: 300 });
    const run = () => rejection(scheduleOf({}, client).run(() => undefined));
    expect(await run()).to.be.instanceOf(LockUnavailableError);
    await client.close();
    expect(await run()).to.be.instanceOf(LockClosedError);
  });

  it('refuses bad options, naming them', () => {
    const BAD = [
      [{ cron: undefined }, /cron must be a string/],
      [{ cron: '0 2 * *' }, /cron must be .*"0 2 \* \*": .*five/],
      [{ cron: '0 25 * * *' }, /cron must be .*hour: 25/],
      [{ cron: '0 0 30 2 *' }, /no date matches/],
      [{ cron: '2030-01-01T02:00:00' }, /cron must be/],
      [{ timeZone: 'Berlin' }, /timeZone must be an IANA name/],
      [{ timezone: 'UTC' }, /no option "timezone"/],
      [{ catchUp: true }, /catchUp must be/],
      [{ attempts: 0 }, /attempts must be/],
      [{ attempts: 1.5 }, /attempts must be a whole number/],
      [{ backoffMs: -1 }, /backoffMs must be/],
      [{ keepMs: 5 }, /keepMs must be/],
    ] as const;
    for (const [options, message] of BAD)
      expect(() => scheduleOf(options as any)).to.throw(message);
    expect(() => scheduleOf().on('done' as never, (() => 0) as never)).to.throw(/runFailed/);
  });

  it('leaves croner unloaded in a program that has no schedule', async () => {
    const script = `const { LockClient, Schedule } = require('./lib');
      const loaded = () => Object.keys(require.cache).some((path) => path.includes('croner'));
      const before = loaded();
      new Schedule(new LockClient({ hosts: '${etcd.hosts[0]}' }), 'job', { cron: '@daily' });
      console.log(JSON.stringify([before, loaded()]));`;
    const child = new Child(process.execPath, ['--require', 'tsx/cjs', '-e', script], {
      cwd: ROOT,
    });
    await child.succeeded();
    expect(child.output).to.equal('[false,true]\n');
  });
});

describe('Schedule on memoryClient', () => {
  const { setImmediate } = globalThis;
  const turn = () => new Promise((resolve) => setImmediate(resolve));
  const now = Date.UTC(2030, 0, 1, 1);
  const FAKES = {
    '@sinonjs/fake-timers'() {
      const clock = install({ now, toNotFake: ['nextTick'] });
      return { tick: (ms: number) => void clock.tick(ms), restore: () => clock.uninstall() };
    },
    "node:test's mock timers"() {
      mock.timers.enable({ now });
      return { tick: (ms: number) => mock.timers.tick(ms), restore: () => mock.timers.reset() };
    },
  };

  for (const [name, fake] of Object.entries(FAKES)) {
    it(`runs, backs off and closes under ${name}`, async () => {
      const client = memoryClient();
      const { tick, restore } = fake();
      const calls: string[] = [];
      try {
        const running = new Schedule(client, 'job', { cron: '0 2 * * *' }).run((_, run) => {
          if (calls.push(`${run.id} ${run.attempt}`) === 1) throw new Error('no luck');
        });
        const counts: number[] = [];
        for (const ms of [0, 3_599_000, 1000, 9000, 1000, 86_400_000]) {
          tick(ms);
          for (let n = 0; n < 10; n++) await turn();
          counts.push(calls.length);
        }
        expect(counts).to.eql([0, 0, 1, 1, 2, 3]);
        await client.close();
        await running;
      } finally {
        restore();
      }
      const [first, second] = ['2030-01-01T02:00:00.000Z', '2030-01-02T02:00:00.000Z'];
      expect(calls).to.eql([`${first} 1`, `${first} 2`, `${second} 1`]);
    });
  }
});
