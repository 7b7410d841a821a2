import { cpSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { expect } from 'chai';
import { buildSync } from 'esbuild';
import { manifest, Project } from '../package/project';
import { ensureBuilt, ROOT, run, tempDir, useEtcd } from '../support';

const THREAD = 'etcd-fenced-lock-heartbeat';

const MAIN = `
import { Lock, LockClient } from 'etcd-fenced-lock';

const block = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 7000);
new Lock(new LockClient(), process.argv[2], { ttlMs: 6000 })
  .withLock((hold) => hold.blockFor(block, { timeoutMs: 60_000 }))
  .then(() => console.log('kept'), (error) => console.log(error.reason, error.message));
`;

describe('The heartbeat thread of a bundled program', function () {
  this.timeout(300_000);
  const etcd = useEtcd();
  let project: Project;
  const at = (file: string) => join(project.path, file);

  before(async () => {
    await ensureBuilt();
    project = new Project();
    project.borrow('node_modules');
    project.write('app/index.js', MAIN);
    for (const part of ['dist', 'package.json']) {
      cpSync(join(ROOT, part), at(`app/node_modules/${manifest.name}/${part}`), {
        recursive: true,
      });
    }
  });
  after(() => project?.remove());

  /** Runs a bundler's output far from any node_modules. */
  async function outcomeOf(folder: string, without?: string): Promise<string> {
    const alone = tempDir();
    cpSync(at(folder), alone.path, { recursive: true });
    if (without) rmSync(join(alone.path, without));
    const options = { cwd: alone.path, env: { ETCD_ENDPOINTS: etcd.hosts.join() } };
    return run(process.execPath, ['index.js', alone.path], options).finally(alone.remove);
  }

  const entry = { index: './index.js', [THREAD]: `${manifest.name}/heartbeat` };

  it("is a second entry point for esbuild, and without it the loss says what's missing", async () => {
    const paths = { absWorkingDir: at('app'), outdir: at('esbuild') };
    buildSync({ entryPoints: entry, bundle: true, platform: 'node', ...paths });
    const [whole, lacking] = await Promise.all([
      outcomeOf('esbuild'),
      outcomeOf('esbuild', `${THREAD}.js`),
    ]);
    expect(whole).to.equal('kept');
    expect(lacking)
      .to.match(/^expired /)
      .and.include(`needs the file ${THREAD}.js beside it`);
  });

  it('is a second entry point for webpack', async () => {
    const config = {
      ...{ target: 'node', mode: 'production', optimization: { minimize: false } },
      ...{ context: at('app'), entry, output: { path: at('webpack') } },
    };
    const script = `require('webpack')(${JSON.stringify(config)}, (error) => { if (error) throw error; })`;
    await project.run(process.execPath, '-e', script);
    expect(await outcomeOf('webpack')).to.equal('kept');
  });

  it('is a second build for ncc', async () => {
    const ncc = (input: string, out: string) =>
      project.run(at('node_modules/.bin/ncc'), 'build', input, '--no-cache', '--out', out);
    await ncc('app/index.js', 'ncc');
    await ncc(createRequire(at('app/')).resolve(entry[THREAD]), 'thread');
    cpSync(at('thread/index.js'), at(`ncc/${THREAD}.js`));
    expect(await outcomeOf('ncc')).to.equal('kept');
  });
});
