import { expect } from 'chai';
import { DueTimes, runIdOf } from '../../lib/schedule/due-times';

const HOUR = 3_600_000;
const YEAR = [Date.UTC(2030, 0, 1), Date.UTC(2031, 0, 1)] as const;

function allBetween(times: DueTimes, from: number, to: number): number[] {
  const all: number[] = [];
  for (let time = from; (time = times.after(time)) <= to;) all.push(time);
  return all;
}

describe('due times', () => {
  const CHANGING_HOURS = {
    'America/New_York': ['30 1', '0 2', '30 2'],
    'Europe/Berlin': ['0 2', '30 2', '0 3'],
    'Australia/Lord_Howe': ['45 1', '15 2'],
    'America/Santiago': ['0 0', '30 23'],
  };
  for (const [timeZone, times] of Object.entries(CHANGING_HOURS)) {
    it(`come once a day in ${timeZone}, from whichever moment they are asked for`, () => {
      for (const time of times) {
        const daily = new DueTimes({ cron: `${time} * * *`, timeZone });
        const year = allBetween(daily, ...YEAR);
        expect(year, time).to.have.length(365);
        for (const [index, dueAt] of year.entries()) {
          const [last = dueAt - 24 * HOUR, next] = [year[index - 1], year[index + 1]];
          expect(dueAt - last).to.be.within(23 * HOUR, 25 * HOUR);
          if (!next || (dueAt - last === 24 * HOUR && next - dueAt === 24 * HOUR)) continue;
          for (let ms = 1; ms < 3 * HOUR; ms += HOUR / 6) {
            expect(runIdOf(daily.after(dueAt - ms))).to.equal(runIdOf(dueAt));
            expect(runIdOf(daily.after(dueAt + ms))).to.equal(runIdOf(next));
            expect(daily.lastBetween(YEAR[0], dueAt + ms, 2)).to.eql([last, dueAt]);
          }
        }
      }
    });
  }

  it('come twice a day for a list of two hours, one of which daylight saving moves', () => {
    const times = new DueTimes({ cron: '30 2,14 * * *', timeZone: 'Europe/Berlin' });
    expect(allBetween(times, ...YEAR)).to.have.length(730);
  });

  it('come every hour for an hourly expression, in the hour that is repeated too', () => {
    const times = new DueTimes({ cron: '0 * * * *', timeZone: 'Europe/Berlin' });
    expect(allBetween(times, Date.UTC(2030, 9, 26), Date.UTC(2030, 9, 28))).to.have.length(48);
  });

  it('are read from expressions as people write them', () => {
    const first = (cron: string) => runIdOf(new DueTimes({ cron, timeZone: 'UTC' }).after(YEAR[0]));
    expect(first('@daily')).to.equal('2030-01-02T00:00:00.000Z');
    expect(first(' 0  2 * * MON-FRI\n')).to.equal('2030-01-01T02:00:00.000Z');
    expect(first('5/15 * * * *')).to.equal('2030-01-01T00:05:00.000Z');
    expect(first('0 0 12 ? * SUN')).to.equal('2030-01-06T12:00:00.000Z');
    expect(first('0 0 L * *')).to.equal('2030-01-31T00:00:00.000Z');
  });
});
