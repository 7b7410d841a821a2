import { expect } from 'chai';
import { check } from '../../chaos/check';
import type { Answer, Event, Mode } from '../../chaos/history';
import { type Counter, TTL_MS, WORKERS, WORKLOADS } from '../../chaos/plan';

interface Update {
  token: number;
  /** The value that it reads. It writes its token. */
  from: string;
  readAt: number;
  sentAt?: number;
  answer?: Answer | 'none';
}

function counter(name: Counter, final: string, ...updates: Update[]): Event[] {
  const events = updates.flatMap((update): Event[] => {
    const { token, from, readAt, sentAt = readAt + 1, answer = 'acknowledged' } = update;
    const id = String(token);
    return [
      { is: 'read', at: readAt, counter: name, token, id: from },
      { is: 'write', at: sentAt, counter: name, token, id, parent: from },
      ...(answer === 'none'
        ? []
        : [{ is: 'answer', at: sentAt, counter: name, id, answer } as const]),
    ];
  });
  return [...events, { is: 'final', at: 1000, counter: name, id: final }];
}

/** Token 1 reads, is paused while token 2 updates, and then sends its write. */
const paused = (answer: Update['answer']): Update[] => [
  { token: 1, from: '', readAt: 0, sentAt: 20, answer },
  { token: 2, from: '', readAt: 10 },
];

function hold(
  token: number,
  since: number,
  until: number,
  mode: Mode = 'exclusive',
  names = ['a'],
) {
  return {
    is: 'hold',
    at: until,
    worker: `worker-${token}`,
    names,
    mode,
    token,
    since,
    until,
  } as const;
}

const ending = ({ worker, names, token, until }: ReturnType<typeof hold>, reason: string) =>
  ({ is: 'loss', at: until, worker, names, token, reason, ttlMs: TTL_MS }) as const;

const UNFENCED_LOSS = counter('unfenced file', '1', ...paused('acknowledged'));
const verdictOn = (...events: Event[]) => check([...UNFENCED_LOSS, ...events]);
const broken = (...events: Event[]) => verdictOn(...events).violations.map(({ rule }) => rule);

describe('the chaos checker', () => {
  describe('on updates', () => {
    const tokensIn = (events: Event[], name: Counter) =>
      Object.fromEntries(
        Object.entries(verdictOn(...events).tallies[name])
          .filter(([, writes]) => writes.length > 0)
          .map(([row, writes]) => [row, writes.map(({ token }) => token)]),
      );

    it('counts the losses of the unfenced arm, and takes them for no violation', () => {
      expect(tokensIn([], 'unfenced file')).to.eql({ acknowledged: [1, 2], lost: [2], stale: [1] });
      expect(broken()).to.eql([]);
    });

    it('fails a run in which the unfenced arm lost nothing', () => {
      const { violations } = check(
        counter('unfenced file', '1', { token: 1, from: '', readAt: 0 }),
      );
      expect(violations.map(({ rule }) => rule)).to.eql(['the unfenced arm loses updates']);
    });

    it('passes a fenced store that refuses the paused holder', () => {
      const events = counter('fenced file', '2', ...paused('refused'));
      expect(broken(...events)).to.eql([]);
      expect(tokensIn(events, 'fenced file')).to.eql({ acknowledged: [2], refused: [1] });
    });

    it('finds a fenced store that accepts the paused holder', () => {
      expect(broken(...counter('fenced etcd', '1', ...paused('acknowledged')))).to.eql([
        'no acknowledged update is lost',
        'no stale write is accepted',
      ]);
    });

    it('finds a stale write that was applied with no answer', () => {
      const events = counter('fenced etcd', '1', ...paused('none'));
      expect(broken(...events)).to.include('no stale write is accepted');
    });

    it('finds an update that was sent in time, and lost by arriving late', () => {
      const updates = [
        { token: 1, from: '', readAt: 0 },
        { token: 2, from: '', readAt: 10 },
      ];
      expect(broken(...counter('fenced etcd', '2', ...updates))).to.eql([
        'no acknowledged update is lost',
      ]);
    });

    for (const answer of ['refused', 'unsent'] as const) {
      it(`finds a write that was applied although it was ${answer}`, () => {
        const events = counter('fenced file', '1', { token: 1, from: '', readAt: 0, answer });
        expect(broken(...events)).to.eql(['a rejected write changes nothing']);
      });
    }

    it('counts unknown outcomes apart, whether or not they were applied', () => {
      const events = counter(
        'fenced etcd',
        '3',
        { token: 1, from: '', readAt: 0, answer: 'unknown' },
        { token: 2, from: '1', readAt: 10, answer: 'none' },
        { token: 3, from: '1', readAt: 20 },
      );
      expect(broken(...events)).to.eql([]);
      expect(tokensIn(events, 'fenced etcd')).to.eql({
        acknowledged: [3],
        unknown: [1, 2],
        unknownApplied: [1],
      });
    });

    it('finds an unknown write that was read, and then undone', () => {
      const events = counter(
        'fenced etcd',
        '',
        { token: 1, from: '', readAt: 0, answer: 'unknown' },
        { token: 2, from: '1', readAt: 10, answer: 'unsent' },
      );
      expect(broken(...events)).to.eql(['no update that was read is lost']);
    });
  });

  describe('on holds', () => {
    it('passes holds that take turns, and holds of different names that overlap', () => {
      expect(broken(hold(2, 11, 20), hold(1, 0, 10), hold(3, 0, 20, 'exclusive', ['b']))).to.eql(
        [],
      );
    });

    it('finds two holders at once', () => {
      expect(broken(hold(1, 0, 10), hold(2, 9, 20))).to.eql(['a lock has one holder at a time']);
    });

    it('finds two holders of one among several names', () => {
      const first = hold(1, 0, 10, 'exclusive', ['a', 'b']);
      expect(broken(first, hold(2, 9, 20, 'exclusive', ['c', 'b']))).to.eql([
        'a lock has one holder at a time',
      ]);
    });

    it('finds a token that falls, or comes twice', () => {
      expect(broken(hold(2, 0, 10), hold(1, 11, 20))).to.eql(['tokens rise']);
      expect(broken(hold(1, 0, 10), hold(1, 11, 20))).to.eql(['no token is granted twice']);
    });

    it('passes readers that overlap, and finds a writer beside any of them', () => {
      const readers = [hold(2, 10, 50, 'shared'), hold(3, 9, 20, 'shared')];
      const rule = 'no reader holds beside a writer';
      expect(broken(hold(1, 0, 8), ...readers, hold(4, 51, 60))).to.eql([]);
      expect(broken(...readers, hold(4, 49, 60))).to.eql([rule]);
      expect(broken(hold(1, 0, 9.5), ...readers)).to.eql([rule]);
    });

    it('passes a full semaphore, and finds one holder too many', () => {
      const full = [hold(1, 0, 50, 'semaphore'), hold(2, 0, 20, 'semaphore')];
      expect(broken(...full, hold(3, 21, 30, 'semaphore'))).to.eql([]);
      expect(broken(...full, hold(3, 19, 30, 'semaphore'))).to.eql([
        'a semaphore has no more holders than permits',
      ]);
    });

    it("counts apart an overlap that follows the forced removal of the holder's entry", () => {
      for (const whose of [{ worker: 'worker-1' }, {}]) {
        const removal = { is: 'removal', since: 5, at: 6, ...whose } as const;
        const revoked = ending(hold(1, 0, 10), 'revoked');
        const { violations, excused } = verdictOn(removal, revoked, hold(1, 0, 10), hold(2, 9, 20));
        expect({ violations, excused }).to.eql({ violations: [], excused: [hold(1, 0, 10)] });
      }
    });

    it('excuses nothing unless that very hold ended as revoked, and something had removed it', () => {
      const [first, second] = [hold(1, 0, 2000), hold(2, 10, 3000)];
      const removal = { is: 'removal', since: 5, at: 6 } as const;
      const stories: Event[][] = [
        [removal],
        [removal, ending(first, 'expired')],
        [removal, ending(first, 'fenced')],
        [removal, ending(second, 'revoked')],
        [removal, ending({ ...first, names: ['b'] }, 'revoked')],
        [ending(first, 'revoked')],
      ];
      for (const story of stories) {
        expect(broken(...story, first, second)).to.eql(['a lock has one holder at a time']);
      }
    });

    it("excuses nothing by another's removal, a later one, or one that is a TTL old", () => {
      const first = hold(1, 0, 2 * TTL_MS);
      const holds = [first, ending(first, 'revoked'), hold(2, 2 * TTL_MS - 10, 3 * TTL_MS)];
      for (const [worker, since] of [
        ['worker-2', 2 * TTL_MS - 20],
        ['worker-1', 2 * TTL_MS - 5],
        ['worker-1', TTL_MS - 5],
      ] as const) {
        expect(broken({ is: 'removal', worker, since, at: since + 1 }, ...holds)).to.eql([
          'a lock has one holder at a time',
        ]);
      }
    });
  });

  describe('on elections and jobs', () => {
    const leader = (leader: string, token: number) =>
      ({ is: 'leader', at: 0, leader, token }) as const;
    const job = (is: 'run' | 'recorded', token: number, runId = 'monday') => ({
      is,
      at: 0,
      runId,
      token,
    });

    it('finds a token with two leaders', () => {
      expect(broken(leader('A', 1), leader('A', 1), leader('B', 2))).to.eql([]);
      expect(broken(leader('A', 1), leader('B', 1))).to.eql(['a token has one leader']);
    });

    it('passes a job that runs again until it is recorded, and finds one that runs after', () => {
      const runs = [job('run', 1), job('run', 2), job('recorded', 2), job('run', 3, 'tuesday')];
      expect(broken(...runs, { is: 'skipped', at: 0, runId: 'monday' })).to.eql([]);
      expect(broken(...runs, job('run', 4))).to.eql(['a job is not run again after its record']);
    });

    it('finds a job that is skipped though it never ran', () => {
      expect(broken({ is: 'skipped', at: 0, runId: 'monday' })).to.eql([
        'a job is skipped only after it has run',
      ]);
    });
  });

  describe('on liveness', () => {
    const fault: Event = { is: 'fault', at: 0, kind: '', worker: '', member: 0, durationMs: 0 };
    const healed = (at: number): Event => ({ is: 'healed', at });
    const everyCall = (at: number) =>
      WORKERS.flatMap((worker) =>
        WORKLOADS.map(
          (workload) => ({ is: 'outcome', at, worker, workload, outcome: 'done' }) as const,
        ),
      );

    it('times how long work takes to resume', () => {
      const start = [healed(0), ...everyCall(5), fault];
      const verdict = verdictOn(...start, healed(10), ...everyCall(30), ...everyCall(50));
      expect(verdict).to.deep.include({ violations: [], resumeMs: [20] });
    });

    it('finds one worker that is stuck in one workload, even if a later fault frees it', () => {
      const [stuck, ...others] = everyCall(5);
      const calm = [healed(1), ...others, { ...stuck!, outcome: 'gave up' }, { ...stuck!, at: 0 }];
      expect(broken(...calm, fault, stuck!)).to.eql(['work resumes after healing']);
    });

    it('finds a crash', () => {
      expect(broken({ is: 'error', at: 0, worker: 'worker-0', detail: 'crashed' })).to.eql([
        'nothing fails unexpectedly',
      ]);
    });
  });
});
