import { expect } from 'chai';
import leaseEndsBeforeWait from './lease-ends-before-wait.json';
import { SABOTAGES } from './sabotage';
import { planOf, search, simulate, type Findings } from './search';

const SCHEDULES = 600;

async function traceOf(seed: number): Promise<string[]> {
  const lines: string[] = [];
  await simulate(planOf(seed), undefined, (line) => lines.push(line));
  return lines;
}

describe('the simulation', function () {
  this.timeout(300_000);

  describe(`in ${SCHEDULES} schedules`, () => {
    let findings: Findings;
    before(async () => void (findings = await search(1, SCHEDULES)));

    it('finds every promise kept', () => {
      const { seed, rule, detail } = findings.failure ?? {};
      const replay = `npm run simulate -- --seed ${seed} --count 1`;
      expect(rule, `${detail}. Replay it with: ${replay}`).to.equal(undefined);
    });

    it('reaches every fault of a message, every form and every loss', () => {
      expect([...findings.tally.keys()]).to.include.members([
        ...['slow request', 'lost request', 'duplicated request', 'slow reply', 'lost reply'],
        ...['reset', 'lost hint', 'restarted watch', 'keepalive without a majority'],
        ...['exclusive grant', 'shared grant', 'semaphore grant', 'refused try', 'fenced write'],
        ...['run', 'skipped run', 'further term', 'observed leader'],
        ...['keepalive of a replaced leader', 'moved entry', 'suspend', 'nested call after a loss'],
        ...['moved partition', 'exited partition', 'settled group of 3'],
        ...['scheduled run', 'failed record', 'skipped record', 'interrupted record'],
        ...['hold stalled', 'hold expired', 'hold revoked', 'hold closed'],
      ]);
    });
  });

  it('leaves no watch where a lease ends between a read and the wait that follows', async () => {
    const { referee } = await simulate(leaseEndsBeforeWait as never);
    expect(referee.violation).to.equal(undefined);
  });

  it('replays a seed exactly, whatever ran before it', async () => {
    const traces = new Map<number, string[]>();
    for (let seed = 1; seed <= 20; seed++) traces.set(seed, await traceOf(seed));
    for (const [seed, trace] of [...traces].reverse()) {
      expect(await traceOf(seed)).to.deep.equal(trace);
    }
    expect([...traces.values()].flat().join()).to.include('gives up');
  });

  for (const [name, sabotage] of Object.entries(SABOTAGES)) {
    it(`finds "${sabotage.breaks}" broken without the ${name}`, async () => {
      const { failure } = await search(1, 5000, sabotage);
      expect(failure?.rule).to.equal(sabotage.breaks);
    });
  }
});
