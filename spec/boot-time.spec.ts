import { expect } from 'chai';
import { uptime } from 'node:os';
import { Lock, LockClient } from '../lib';
import { bootTimeClock, SYSTEM_SOURCES } from '../lib/boot-time';
import { systemClock } from '../lib/clock';
import { EtcdStore } from '../lib/store/etcd-store';
import { rejection, useEtcd } from './support';

function machine() {
  const time = { monotonic: 5000, wall: 1_700_000_000_000, uptime: 90_000 };
  const now = bootTimeClock({
    monotonic: () => time.monotonic,
    wall: () => time.wall,
    uptime: () => time.uptime,
  });
  now();
  return { time, now };
}

describe('the clock', () => {
  it('counts a suspension at the first reading after it', () => {
    const { time, now } = machine();
    time.wall += 60_000;
    time.uptime += 60_000;
    expect([now(), now()]).to.eql([65_000, 65_000]);
  });

  it('counts one that the wall clock has missed, soon after', () => {
    const { time, now } = machine();
    time.uptime += 60_200;
    time.monotonic += 200;
    expect(now()).to.equal(65_200);
  });

  it('is not moved by a change of the wall clock', () => {
    const { time, now } = machine();
    for (const jump of [86_400_000, -2 * 86_400_000]) {
      time.wall += jump;
      expect(now()).to.equal(5000);
    }
  });

  it("reads the system's uptime, which goes on through a suspension", () => {
    const [before, read, after] = [uptime(), SYSTEM_SOURCES.uptime() / 1000, uptime()];
    expect(read).to.be.within(before - 0.001, after + 0.001);
  });

  describe('of a machine that was suspended past the TTL', () => {
    const etcd = useEtcd();

    it('loses the hold with no word from etcd, and withLock rejects', async () => {
      let suspendedMs = 0;
      const now = bootTimeClock({
        ...SYSTEM_SOURCES,
        wall: () => SYSTEM_SOURCES.wall() + suspendedMs,
        uptime: () => SYSTEM_SOURCES.uptime() + suspendedMs,
      });
      const backend = { store: new EtcdStore(etcd.options), clock: { ...systemClock, now } };
      await using client = new LockClient({}, backend);
      const run = new Lock(client, 'job').withLock((hold) => {
        suspendedMs = 10_000;
        return hold.held;
      });
      expect(await rejection(run)).to.include({ reason: 'expired', completed: true, value: false });
    });
  });
});
