import FakeTimers from '@sinonjs/fake-timers';
import { expect } from 'chai';
import type { Clock } from '../../lib/clock';
import { under } from '../../lib/queue/keys';
import { SWEEP, Watches } from '../../lib/queue/watches';
import { Requester } from '../../lib/requests/requester';
import type { Hint, Store, WatchRequest } from '../../lib/store/store';

const KEYS = 5 * SWEEP.keys;

/** Watches so many keys that most share the watch on the prefix, whose hints the test gives. */
function crowd() {
  const time = FakeTimers.createClock();
  const clock: Clock = {
    now: () => time.now,
    after(ms, callback) {
      const timer = time.setTimeout(callback, ms);
      return { cancel: () => time.clearTimeout(timer) };
    },
    defer: (callback) => void time.setTimeout(callback, 0),
  };
  const hints = new Map<string, Hint>();
  const watch = ({ key }: WatchRequest, hint: Hint) => (hints.set(key, hint), () => {});
  const watches = new Watches(
    new Requester({ watch } as Store, clock, 1000),
    under('locks/'),
    'deletions',
  );
  const told: string[] = [];
  for (let index = 0; index < KEYS; index++) {
    const key = `locks/${index}/a-0`;
    watches.add(key, { readRevision: 1, wake: () => told.push(key) });
  }
  return { time, told, hint: hints.get('locks/')!, sharing: KEYS - (hints.size - 1) };
}

describe('a watch that serves thousands of keys', () => {
  it('tells of a restart a slice at a time, and in the end every listener once', () => {
    const { time, told, hint, sharing } = crowd();
    hint(2);
    expect(told).to.have.length(SWEEP.keys);
    time.tick(SWEEP.everyMs);
    expect(told).to.have.length(2 * SWEEP.keys);
    time.runAll();
    expect([told.length, new Set(told).size]).to.eql([sharing, sharing]);
  });

  it('keeps to that pace when it restarts again, and tells everyone of the last restart', () => {
    const { time, told, hint, sharing } = crowd();
    hint(2);
    told.length = 0;
    hint(3);
    expect(told).to.eql([]);
    time.runAll();
    expect(new Set(told).size).to.equal(sharing);
  });

  it('reaches the last listener although it restarts again and again', () => {
    const { time, told, hint, sharing } = crowd();
    for (let slice = 0; slice < KEYS / SWEEP.keys; slice++) {
      hint(2 + slice);
      time.tick(SWEEP.everyMs);
    }
    expect(new Set(told).size).to.equal(sharing);
  });

  it('tells of a deletion at once meanwhile', () => {
    const { told, hint } = crowd();
    const last = `locks/${KEYS - 1}/a-0`;
    hint(2);
    hint(3, last);
    expect(told.at(-1)).to.equal(last);
  });
});
