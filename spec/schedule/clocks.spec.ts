import { expect } from 'chai';
import { DAY, HOUR, hours, MINUTE, Site } from './site';

const AHEAD = { skewMs: 3 * DAY + 20 * MINUTE };
const BEHIND = { skewMs: -400 * DAY };

/** These runs were made, each when it was truly due, and the history has no other. */
async function expectOnTime(site: Site, ids: string[]): Promise<void> {
  expect(site.ids).to.eql(ids);
  for (const { id, at } of site.calls) expect(at - Date.parse(id), id).to.be.within(-2000, 2000);
  expect((await site.history()).map(({ id }) => id)).to.eql(ids);
}

for (const catchUp of ['latest', 'all'] as const) {
  describe(`a schedule with catchUp ${catchUp} keeps time`, () => {
    let site: Site;
    beforeEach(() => void (site = new Site({ catchUp })));

    it('where a replica that is days ahead joins, and tells that replica', async () => {
      const right = site.start();
      await site.pass(MINUTE);
      const fast = site.start(AHEAD);
      await site.pass(2.5 * HOUR);
      await expectOnTime(site, hours(1, 2));
      expect(right.events).to.eql([]);
      expect(fast.events).to.have.length(1);
      expect(fast.events[0]!.aheadMs).to.be.closeTo(AHEAD.skewMs, 2000);
    });

    it('where that replica was the first ever to start', async () => {
      site.start(AHEAD);
      await site.pass(10 * MINUTE);
      site.start();
      await site.pass(2.5 * HOUR);
      await expectOnTime(site, hours(1, 2));
    });

    it('where that replica is left alone, through an election', async () => {
      const right = site.start();
      await site.pass(MINUTE);
      site.start(AHEAD);
      await site.pass(MINUTE);
      await site.stop(right);
      await site.pass(1.5 * HOUR);
      site.database.term++;
      await site.pass(HOUR);
      await expectOnTime(site, hours(1, 2));
    });

    it('where that replica starts alone, again and again', async () => {
      const right = site.start();
      await site.pass(MINUTE);
      await site.stop(right);
      for (let restarts = 0; restarts < 80; restarts++) {
        const fast = site.start(AHEAD);
        await site.pass(70_000);
        fast.crashed = true;
      }
      await expectOnTime(site, hours(1));
    });

    it('where that replica is the first to speak after an election', async () => {
      site.start();
      await site.pass(10 * MINUTE + 5000);
      site.database.term++;
      site.start(AHEAD);
      await site.pass(2 * HOUR);
      await expectOnTime(site, hours(1, 2));
    });

    it("where the only replica's clock jumps ahead", async () => {
      const only = site.start();
      await site.pass(1.5 * HOUR);
      only.skewMs = AHEAD.skewMs;
      await site.pass(HOUR);
      await expectOnTime(site, hours(1, 2));
    });

    it('where a replica that is far behind joins two others, and is left alone', async () => {
      const right = [site.start(), site.start()];
      await site.pass(5 * MINUTE);
      site.start(BEHIND);
      await site.pass(1.5 * HOUR);
      await site.stop(...right);
      await site.pass(HOUR);
      await expectOnTime(site, hours(1, 2));
    });

    it('where the first replica was far behind, and two others have replaced it', async () => {
      await site.pass(MINUTE);
      const slow = site.start(BEHIND);
      await site.pass(MINUTE);
      await site.stop(slow);
      site.start();
      site.start();
      await site.pass(2.5 * HOUR);
      await expectOnTime(site, hours(1, 2));
    });

    it('where an election just before a due time costs the stopwatch 40 seconds', async () => {
      const replicas = [site.start(), site.start()];
      const crashing = site.start();
      await site.pass(HOUR - 5000);
      crashing.crashed = true;
      site.loseTime(40_000);
      site.database.term++;
      replicas.push(site.start());
      await site.pass(HOUR + MINUTE);
      await expectOnTime(site, hours(1, 2));
      expect(replicas.flatMap(({ events }) => events)).to.eql([]);
    });

    it("where etcd's machine was suspended under a running replica", async () => {
      site.start();
      await site.pass(10 * MINUTE);
      site.loseTime(5 * MINUTE);
      await site.pass(2 * HOUR);
      await expectOnTime(site, hours(1, 2));
    });
  });
}

describe('a schedule that believed a wrong clock, with no other to compare', () => {
  it('goes back to the true time when a replica with a true clock returns', async () => {
    const site = new Site();
    const right = site.start();
    await site.pass(1.5 * HOUR);
    await site.stop(right);
    await site.passWithoutEtcd(MINUTE);
    site.start(AHEAD);
    await site.pass(5 * MINUTE);
    site.start();
    await site.pass(2 * HOUR);
    expect(site.ids).to.eql(hours(1, 73, 2, 3));
  });

  it('takes the time anew once an operator has deleted the agreement', async () => {
    const site = new Site({ catchUp: 'all' });
    await site.pass(MINUTE);
    const only = site.start(BEHIND);
    await site.pass(MINUTE);
    only.skewMs = 0;
    await site.pass(MINUTE);
    expect(only.events[0]).to.include({ event: 'clockSkew' });
    const key = 'locks/%%/schedule-clock/agreement';
    site.database.txn({ when: [], success: [{ op: 'delete', key }], failure: [] });
    await site.pass(1.5 * HOUR);
    await expectOnTime(site, hours(1));
  });
});
