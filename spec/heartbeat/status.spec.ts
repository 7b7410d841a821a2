import { expect } from 'chai';
import { Lock } from '../../lib';
import { useCommand } from '../cli/command';
import { until, useEtcd } from '../support';

describe('etcd-fenced-lock status', () => {
  const { clients, exec } = useCommand(useEtcd());

  it("shows a long hold's last progress, and the callers that wait in memory", async () => {
    const client = clients.connect();
    const lock = new Lock(client, 'job', { ttlMs: 6000 });
    await using hold = await lock.acquire();
    hold.progress();
    const giveUp = new AbortController();
    for (let caller = 0; caller < 19; caller++) {
      lock.acquire({ signal: giveUp.signal }).catch(() => undefined);
    }
    await until(async () => {
      const { holders, waitingInMemory } = await client.inspect('job');
      return holders[0]?.progressAt && waitingInMemory;
    });
    const lines = (await exec('status', 'job')).stdout.split('\n');
    const json = JSON.parse((await exec('status', 'job', '--json')).stdout);
    giveUp.abort();

    expect(lines[0]).to.match(/AGE +PROGRESS$/);
    expect(lines[1]).to.match(/^holds .* \w+s ago$/);
    expect(lines.at(-1)).to.equal("More callers that wait in their clients' memory: 3");
    expect(json.waitingInMemory).to.equal(3);
    expect(Date.parse(json.holders[0].progressAt)).to.be.closeTo(Date.now(), 60_000);
  });
});
