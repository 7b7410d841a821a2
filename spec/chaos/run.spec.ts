import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { KINDS } from '../../chaos/schedule';
import { ensureBuilt, ROOT, startScript, useEtcd } from '../support';

const chaos = (args: string[], env = {}) =>
  startScript(join(ROOT, 'chaos/index.ts'), args, { env });

describe('npm run chaos', function () {
  this.timeout(600_000);
  useEtcd(); // Fetches etcd, or skips these where it cannot be had.
  before(ensureBuilt);

  it('loses updates without the fence and none with it, under every kind of fault', async () => {
    const report = await chaos(['--seed=1', '--minutes=0']).succeeded();
    const kept = /The history is in (.*)/.exec(report)?.[1];
    if (kept) rmSync(kept);
    const row = (title: string) => {
      const cells = new RegExp(`${title} *\\|(.*)\\|`).exec(report)![1]!.split('|').map(Number);
      return { unfencedFile: cells[0], fencedFile: cells[2], fencedEtcd: cells[3] };
    };
    expect(row('and then lost').unfencedFile).to.be.above(0);
    expect(row('and then lost')).to.include({ fencedFile: 0, fencedEtcd: 0 });
    expect(row('refused by the store').fencedFile).to.be.above(0);
    for (const kind of KINDS) expect(report).to.match(new RegExp(`^Faults: .*${kind} \\d`, 'm'));
    expect(report).to.match(/^Lost while running, and in reach of a majority: \d+\.$/m);
    expect(report).to.match(/^\| In all +\|.*expired \d/m);
    expect(report).to.include('Violations: 0.');
  });

  it('prints the seed of a run that fails, and keeps a history that can be checked', async () => {
    const failed = chaos(['--seed=7'], { ETCD_BIN_DIR: __dirname });
    expect(await failed.exited).to.include({ code: 1 });
    expect(failed.output).to.include('npm run chaos -- --seed 7');

    const file = /The history is in (.*)/.exec(failed.output)![1]!;
    const checked = chaos(['--check', file]);
    const exit = await checked.exited;
    rmSync(file);
    expect(exit).to.include({ code: 1 });
    expect(checked.output).to.include('- the run broke off');
  });

  it('has a command that wakes frozen leaders, with the library from any path', async () => {
    const args = ['--wakes=1', '--ttl=4', `--library=${ROOT}`];
    const report = await startScript(join(ROOT, 'chaos/wakes/index.ts'), args).succeeded();
    for (const way of ['library', 'HTTP'])
      expect(report).to.match(RegExp(`\\| ${way} +\\| +3 +\\|`));
  });

  it('refuses a bad option, by name', async () => {
    const refused = chaos(['--minutes=soon']);
    expect(await refused.exited).to.include({ code: 2 });
    expect(refused.output).to.include('--minutes cannot be "soon"');
  });
});
