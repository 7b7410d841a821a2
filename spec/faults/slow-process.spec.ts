import { expect } from 'chai';
import { startScript } from '../support';
import { sized } from './slow-support';
import { type Scene, useScenarios } from './support';

const start = (hosts: string, ...args: string[]) =>
  startScript(require.resolve('./slow-worker'), args, { env: { ETCD_ENDPOINTS: hosts } });
const outcomeOf = (s: Scene, ...args: string[]) => start(s.etcd.hosts.join(), ...args).succeeded();

describe('A process that is busy or asleep', () => {
  const scenario = useScenarios();

  for (const ttlMs of sized([10_000], [10_000, 60_000])) {
    scenario(`keeps a hold of ${ttlMs} ms through synchronous slices of 2.1 s`, async (s) => {
      expect(await outcomeOf(s, 'slices', String(ttlMs))).to.equal('done');
    });
  }

  scenario('gets its first lock beside slices of 700 ms', async (s) => {
    expect(await outcomeOf(s, 'busy')).to.equal('done');
  });

  for (const state of ['idle', 'frozen']) {
    scenario(
      `takes a free lock within 1 s, where its connection died while it was ${state}`,
      async (s) => {
        const proxy = await s.proxy();
        const worker = start(proxy.host, 'onRequest');
        const take = (timeoutMs: number) => (worker.send(String(timeoutMs)), worker.line());
        const outcomes: string[] = [];
        // A loaded machine can make one round late. A client that waits out the silence fails each.
        while (outcomes.length < 5 && !outcomes.includes('done')) {
          expect(await take(Infinity)).to.equal('done');
          if (state === 'frozen') worker.freeze();
          for (const connection of proxy.connections) connection.swallow();
          worker.thaw();
          outcomes.push(await take(1000));
        }
        worker.process.stdin.end();
        await worker.succeeded();
        proxy.cut();
        expect(outcomes).to.include('done');
      },
    );
  }
});
