import { expect } from 'chai';
import { needlessLosses } from '../../chaos/check/losses';
import type { Event } from '../../chaos/history';
import { LONG_TTL_MS, PROBE_EVERY_MS, TTL_MS } from '../../chaos/plan';

const LOST_AT = 60_000;
const SOUND = [5, 5, 5];

interface Story {
  events?: Event[];
  reason?: string;
  ttlMs?: number;
  /** What the probes found in the two seconds before the loss. */
  tookMs?: (number | null)[];
}

/** Whether the loss of a hold of worker `a` counts. */
function counts({ events = [], reason = 'expired', ttlMs = TTL_MS, tookMs = SOUND }: Story) {
  const probes = Array.from({ length: LOST_AT / PROBE_EVERY_MS }, (_, index): Event => {
    const since = index * PROBE_EVERY_MS;
    return { is: 'probe', at: since, since, tookMs: since < LOST_AT - 2000 ? SOUND : tookMs };
  });
  const loss: Event = { is: 'loss', at: LOST_AT, worker: 'a', names: [], token: 1, reason, ttlMs };
  return needlessLosses([...probes, ...events, loss]).length === 1;
}

const hindered = (forMs: number, how = {}): Event[] => [
  { is: 'hindrance', worker: 'a', since: LOST_AT - forMs, at: LOST_AT, ...how },
];

describe("the chaos checker's count of holds lost in reach of a majority", () => {
  it('has a loss with no fault, with a brief or earlier one, or with that of another worker', () => {
    expect(counts({})).to.equal(true);
    expect(counts({ events: hindered(500) })).to.equal(true);
    expect(counts({ events: hindered(9000, { at: LOST_AT - TTL_MS }) })).to.equal(true);
    expect(counts({ events: hindered(2000, { worker: 'b' }) })).to.equal(true);
  });

  it('leaves out a worker that was stopped or cut off for a third of its TTL', () => {
    expect(counts({ events: hindered(2000) })).to.equal(false);
    expect(counts({ events: hindered(6000), ttlMs: LONG_TTL_MS })).to.equal(true);
  });

  it('asks whether any member that the worker could reach had a majority', () => {
    const events = hindered(2000, { member: 0 });
    expect(counts({ tookMs: [null, null, null] })).to.equal(false);
    expect(counts({ events, tookMs: [5, 5, null] })).to.equal(true);
    expect(counts({ events, tookMs: [5, null, null] })).to.equal(false);
  });

  it('takes a slow link for a sound one, where it is fast enough for the TTL', () => {
    const slow = (delayMs: number) => hindered(LONG_TTL_MS, { delayMs });
    expect(counts({ events: slow(500) })).to.equal(true);
    expect(counts({ events: slow(500), tookMs: [400, 400, 400] })).to.equal(false);
    expect(counts({ events: slow(2500) })).to.equal(false);
    expect(counts({ events: slow(2500), ttlMs: LONG_TTL_MS })).to.equal(true);
  });

  it("has a lease that a woken leader revoked, but not one of the schedule's", () => {
    const removal = { is: 'removal', since: LOST_AT - 20, at: LOST_AT - 10 } as const;
    expect(counts({ reason: 'revoked', events: [removal] })).to.equal(true);
    expect(counts({ reason: 'revoked', events: [{ ...removal, worker: 'a' }] })).to.equal(false);
  });

  it('has a stall only of the long holds, which report their progress', () => {
    expect(counts({ reason: 'stalled' })).to.equal(false);
    expect(counts({ reason: 'stalled', ttlMs: LONG_TTL_MS })).to.equal(true);
  });
});
