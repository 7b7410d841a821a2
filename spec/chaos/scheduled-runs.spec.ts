import { expect } from 'chai';
import { checkScheduledRuns } from '../../chaos/check/scheduled-runs';
import type { Event } from '../../chaos/history';

const idOf = (second: number) => new Date(second * 1000).toISOString();
const run = (second: number, state: string, token: number | null = null, attempts = 0) =>
  ({ id: idOf(second), state, token, attempts, skippedThrough: null }) as any;
const fact = (is: 'attempt' | 'completed', second: number, token: number): Event =>
  ({ is, at: 0, runId: idOf(second), token }) as Event;

const RUNS = [run(1, 'succeeded', 10, 1), run(2, 'skipped'), run(3, 'failed', 31, 2)];
const FACTS = [fact('attempt', 1, 10), fact('completed', 1, 10), fact('attempt', 3, 31)];

const broken = (runs: any[], facts: Event[]) =>
  checkScheduledRuns([...facts, { is: 'runs', at: 0, through: idOf(3), runs }]).map(
    ({ rule }) => rule,
  );

describe("the chaos run's check of its schedule", () => {
  it('passes runs that are done, skipped and failed', () => {
    expect(broken(RUNS, FACTS)).to.eql([]);
  });

  it('finds a due time without a record', () => {
    expect(broken([RUNS[0], RUNS[2]], FACTS)).to.eql(['every due time has a record']);
  });

  const UNSETTLED = {
    'is made again after its success': [RUNS, [...FACTS, fact('attempt', 1, 11)]],
    'is recorded without having been completed': [RUNS, [fact('attempt', 1, 10)]],
    'is skipped after an attempt': [RUNS, [...FACTS, fact('attempt', 2, 20)]],
    'fails with an attempt left': [RUNS.with(2, run(3, 'failed', 31, 1)), FACTS],
    'is still owed': [RUNS.with(2, run(3, 'retrying', 31, 1)), FACTS],
  } satisfies Record<string, [any[], Event[]]>;
  for (const [fault, [runs, facts]] of Object.entries(UNSETTLED)) {
    it(`finds a run that ${fault}`, () => {
      expect(broken(runs, facts)).to.eql(['a due run is done once, failed or skipped']);
    });
  }
});
