import { expect } from 'chai';
import { once } from 'node:events';
import { under } from '../../lib/queue/keys';
import type { Op } from '../../lib/store/store';
import { rejection } from '../support/wait';
import { DAY, HOUR, hours, MINUTE, Site, START, type Job } from './site';

const fails: Job = () => Promise.reject(new Error('no luck'));
const untilStopped: Job = (hold) => once(hold.signal, 'abort');

describe('a schedule, in virtual time', () => {
  it('makes each due time once among its replicas, on time, and none from before its start', async () => {
    const site = new Site({ catchUp: 'all' });
    await site.pass(2.5 * HOUR);
    for (let n = 0; n < 3; n++) site.start();
    await site.pass(3 * HOUR);
    expect(site.ids).to.eql(hours(3, 4, 5));
    for (const { id, at } of site.calls) expect(at - Date.parse(id)).to.be.within(0, 1000);
  });

  it('owes its first due time, although every replica stopped before it', async () => {
    const site = new Site();
    const first = site.start();
    await site.pass(MINUTE);
    await site.stop(first);
    await site.pass(1.5 * HOUR);
    site.start();
    await site.pass(MINUTE);
    expect(site.ids).to.eql(hours(1));
  });

  it('never overlaps runs that take longer than its period', async () => {
    let working = 0;
    let most = 0;
    const job: Job = async (_, __, replica) => {
      most = Math.max(most, ++working);
      await replica.sleep(150_000);
      working--;
    };
    const site = new Site({ cron: '* * * * *', job });
    for (let n = 0; n < 3; n++) site.start();
    await site.pass(10 * MINUTE);
    expect(most).to.equal(1);
    expect(site.ids.map((id) => new Date(id).getUTCMinutes())).to.eql([1, 3, 6, 8]);
  });

  describe('after all replicas were down', () => {
    const CASES = {
      latest: [hours(1, 4, 5), ['succeeded', 'skipped', 'skipped', 'succeeded', 'succeeded']],
      all: [hours(1, 2, 3, 4, 5), Array(5).fill('succeeded')],
      none: [hours(1, 5), ['succeeded', 'skipped', 'skipped', 'skipped', 'succeeded']],
    } as const;
    for (const [catchUp, [ids, states]] of Object.entries(CASES)) {
      for (const how of ['pass', 'passWithoutEtcd'] as const) {
        it(`catches up with ${catchUp}${how === 'pass' ? '' : ', where etcd was down too'}`, async () => {
          const site = new Site({ catchUp: catchUp as never });
          const replicas = [site.start(), site.start()];
          await site.pass(1.5 * HOUR);
          await site.stop(...replicas);
          await site[how](3 * HOUR);
          site.start();
          await site.pass(HOUR);
          expect(site.ids).to.eql(ids);
          expect(await site.states()).to.eql(states);
          expect((await site.history()).map(({ id }) => id)).to.eql(hours(1, 2, 3, 4, 5));
        });
      }
    }

    it('records a year of skipped seconds in about a hundred records', async () => {
      const site = new Site({ cron: '* * * * * *' });
      const first = site.start();
      await site.pass(1500);
      await site.stop(first);
      await site.pass(365 * DAY);
      site.start();
      await site.pass(400);
      const [series, ...rest] = (await site.history()).filter(({ state }) => state === 'skipped');
      expect(series!.id).to.equal('2030-01-01T00:00:02.000Z');
      expect(Date.parse(rest[0]!.id) - Date.parse(series!.skippedThrough!)).to.equal(1000);
      expect(rest).to.have.length(99);
      expect(Date.parse(site.ids[1]!) - Date.parse(rest.at(-1)!.id)).to.equal(1000);
    });

    it('finishes a run that had started, whatever catchUp and keepMs say', async () => {
      const site = new Site({ catchUp: 'none', keepMs: 1000 });
      site.start({ job: (_, run, replica) => run.save({ n: 7 }).then(() => replica.crash()) });
      await site.pass(3.5 * HOUR);
      let resumed;
      site.start({ job: (_, { attempt, checkpoint }) => (resumed = { attempt, checkpoint }) });
      await site.pass(MINUTE);
      expect(site.ids).to.eql(hours(1, 1));
      expect(resumed).to.eql({ attempt: 2, checkpoint: { n: 7 } });
    });
  });

  describe('attempts', () => {
    it('are counted and spaced across replicas, and later runs go on', async () => {
      const job: Job = (hold, run, replica) => run.id === hours(1)[0] && fails(hold, run, replica);
      const site = new Site({ job, backoffMs: 5 * MINUTE });
      const replicas = Array.from({ length: 5 }, () => site.start());
      await site.pass(2.5 * HOUR);
      const minutes = site.calls.map(({ at }) => Math.floor((at - START) / MINUTE));
      expect(minutes).to.eql([60, 65, 70, 120]);
      expect(site.calls.map(({ attempt }) => attempt)).to.eql([1, 2, 3, 1]);
      const events = replicas.flatMap(({ events }) => events);
      expect(events.map(({ event, attempt }) => `${event} ${attempt}`)).to.have.members([
        ...['attemptFailed 1', 'attemptFailed 2', 'attemptFailed 3', 'runFailed 3'],
      ]);
      expect(events[0]!.error.message).to.equal('no luck');
      const [failed] = await site.history();
      expect(failed).to.include({ state: 'failed', attempts: 3, error: 'Error: no luck' });
    });

    it('include crashes, so a job that kills its process leaves the other replicas alive', async () => {
      const site = new Site({ job: (_, __, replica) => replica.crash() });
      const replicas = Array.from({ length: 5 }, () => site.start());
      await site.pass(1.5 * HOUR);
      expect(replicas.filter(({ crashed }) => crashed)).to.have.length(3);
      const failures = replicas.flatMap(({ events }) => events);
      expect(failures.filter(({ event }) => event === 'runFailed')).to.have.length(1);
      expect((await site.history())[0]!.error).to.match(/Holder "r\d" crashed/);
    });

    it('include stalls, and a job that hangs does not stop its replica', async () => {
      const site = new Site({ job: () => new Promise(() => undefined), stallTimeoutMs: 20_000 });
      site.start();
      await site.pass(2 * HOUR + 1000);
      expect(site.ids).to.eql(hours(1, 1, 1, 2));
      expect((await site.history())[0]!.error).to.include('no progress');
    });

    it('leave out clean shutdowns, however many and however the job ends', async () => {
      const site = new Site({ attempts: 1 });
      const throws: Job = (hold) => once(hold.signal, 'abort').then(() => Promise.reject('stop'));
      const hangs: Job = () => new Promise(() => undefined);
      await site.pass(HOUR - 1000);
      for (const job of [untilStopped, throws]) {
        const replica = site.start({ job });
        await site.pass(5000);
        await site.stop(replica);
      }
      for (const graceMs of [0, 5000]) {
        const replica = site.start({ job: hangs });
        await site.pass(5000);
        await site.call(() => replica.client.close({ graceMs }).then(() => replica.ended));
      }
      expect(await site.states()).to.eql(['interrupted']);
      site.start();
      await site.pass(5000);
      expect(site.calls.map(({ attempt }) => attempt)).to.eql([1, 1, 1, 1, 1]);
      expect(await site.states()).to.eql(['succeeded']);
    });

    it('are given anew by retry, with the checkpoint', async () => {
      let broken = true;
      const checkpoints: unknown[] = [];
      const job: Job = async (_, run) => {
        checkpoints.push(run.checkpoint);
        await run.save(run.attempt);
        if (broken) throw new Error('broken');
      };
      const site = new Site({ job, attempts: 2 });
      const { schedule } = site.start();
      await site.pass(1.5 * HOUR);
      broken = false;
      await site.call(() => schedule.retry('2030-01-01T01:00:00Z'));
      await site.pass(31_000);
      expect(checkpoints).to.eql([undefined, 1, 2]);
      expect((await site.history())[0]).to.include({ state: 'succeeded', error: 'Error: broken' });
      const refusal = async (id: string) =>
        `${await rejection(site.call(() => schedule.retry(id)))}`;
      expect(await refusal(hours(1)[0]!)).to.match(/^RangeError.*has succeeded/);
      expect(await refusal(hours(9)[0]!)).to.match(/^RangeError.*not on record/);
      expect(await refusal('monday')).to.match(/^RangeError.*not a due time/);
    });
  });

  it('counts a checkpoint as progress', async () => {
    const job: Job = async (_, run, replica) => {
      for (let step = 0; step < 10; step++) await replica.sleep(15_000).then(() => run.save(step));
    };
    const site = new Site({ job, stallTimeoutMs: 20_000 });
    site.start();
    await site.pass(1.5 * HOUR);
    expect((await site.history())[0]).to.include({ state: 'succeeded', attempts: 1 });
  });

  it('forgets runs after keepMs, and does not make them again', async () => {
    const site = new Site({ keepMs: HOUR, catchUp: 'all' });
    site.start();
    await site.pass(3.5 * HOUR);
    site.start();
    await site.pass(MINUTE);
    expect((await site.history()).map(({ id }) => id)).to.eql(hours(3));
    expect(site.ids).to.eql(hours(1, 2, 3));
  });

  describe('where etcd has lost its data', () => {
    function wipe({ database }: Site): void {
      const txn = (op: Op) => database.txn({ when: [], success: [op], failure: [] });
      const { kvs: rows } = txn({ op: 'read', ...under('locks/') }).results[0]!;
      for (const { key } of rows) txn({ op: 'delete', key });
    }

    for (const catchUp of ['latest', 'all'] as const) {
      it(`makes no run again with catchUp ${catchUp}`, async () => {
        const site = new Site({ catchUp });
        site.start();
        await site.pass(2.5 * HOUR);
        wipe(site);
        await site.pass(HOUR);
        expect(site.ids).to.eql(hours(1, 2, 3));
      });
    }

    it('still owes the run that was under way', async () => {
      const site = new Site({ job: (hold, run, replica) => replica.sleep(MINUTE) });
      site.start();
      await site.pass(2 * HOUR + 5000);
      wipe(site);
      await site.pass(HOUR + 5 * MINUTE);
      expect(site.ids).to.eql(hours(1, 2, 2, 3));
    });
  });

  for (const what of ['first start', 'new expression']) {
    it(`owes nothing from before a ${what} that follows a long outage of etcd`, async () => {
      const site = new Site({ catchUp: 'all' });
      const old = site.start({ cron: '@yearly' });
      await site.pass(MINUTE);
      await site.stop(old);
      const forget = { op: 'delete', key: 'locks/%%/schedule/job' } as const;
      if (what === 'first start') site.database.txn({ when: [], success: [forget], failure: [] });
      await site.passWithoutEtcd(8.5 * HOUR);
      site.start();
      await site.pass(HOUR);
      expect(site.ids).to.eql(hours(9));
    });
  }

  describe('whose expression changes', () => {
    it('owes nothing from before the change by the new one, and one run by the old', async () => {
      const site = new Site({ catchUp: 'all' });
      const old = site.start();
      await site.pass(MINUTE);
      await site.stop(old);
      await site.pass(3.5 * HOUR);
      site.start({ cron: '*/15 * * * *' });
      await site.pass(20 * MINUTE);
      expect(site.ids).to.eql(hours(3, 3.75));
      expect(await site.states()).to.eql(['skipped', 'skipped', 'succeeded', 'succeeded']);
    });

    it('follows the new one while replicas of both are running', async () => {
      const site = new Site();
      site.start();
      await site.pass(1.25 * HOUR);
      site.start({ cron: '30 * * * *' });
      await site.pass(2 * HOUR);
      expect(site.ids).to.eql(hours(1, 1.5, 2.5));
    });

    it('settles on one where replicas of two start together', async () => {
      const site = new Site();
      site.start();
      site.start({ cron: '0 */1 * * *' });
      await site.pass(2.5 * HOUR);
      expect(site.ids).to.eql(hours(1, 2));
    });

    it('goes back to that of the replicas that remain', async () => {
      const site = new Site();
      site.start();
      await site.pass(MINUTE);
      const canary = site.start({ cron: '30 * * * *' });
      await site.pass(HOUR + 5 * MINUTE);
      await site.stop(canary);
      await site.pass(2 * HOUR);
      expect(site.ids).to.eql(hours(0.5, 2, 3));
    });
  });
});
