import { copyFileSync, cpSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { buildSync } from 'esbuild';
import { Child, ensureBuilt, ROOT, tempDir, useEtcd } from '../support';
import { environmentOf, MAIN } from './bundle-program';
import { manifest, Project } from './project';

describe('a program in a single file, with no configuration for the package', function () {
  this.timeout(300_000);
  const etcd = useEtcd({ tls: true, auth: true });
  let project: Project;
  const at = (file: string) => join(project.path, file);

  before(async () => {
    await ensureBuilt();
    project = new Project();
    project.borrow('node_modules');
    project.write('app/main.js', MAIN);
    for (const part of ['dist', 'package.json']) {
      const installed = at(`app/node_modules/${manifest.name}/${part}`);
      cpSync(join(ROOT, part), installed, { recursive: true });
    }
  });
  after(() => project?.remove());

  /** Each returns its warnings. */
  const BUNDLERS: Record<string, (output: string) => Promise<unknown[]>> = {
    async esbuild(outfile) {
      const entryPoints = [at('app/main.js')];
      return buildSync({ entryPoints, outfile, bundle: true, platform: 'node' }).warnings;
    },
    async webpack(output) {
      // Minifying takes long, and is left out.
      const config = { target: 'node', mode: 'production', optimization: { minimize: false } };
      const files = {
        entry: at('app/main.js'),
        output: { path: join(output, '..'), filename: 'index.js' },
      };
      const script = `require('webpack')(${JSON.stringify({ ...config, ...files })}, (error, stats) => {
        if (error) throw error;
        const { errors, warnings } = stats.toJson();
        console.log(JSON.stringify([...errors, ...warnings].map(({ message }) => message)));
      })`;
      return JSON.parse(await project.run(process.execPath, '-e', script));
    },
    async ncc(output) {
      const ncc = at('node_modules/.bin/ncc');
      await project.run(ncc, 'build', 'app/main.js', '--no-cache', '--out', join(output, '..'));
      return [];
    },
  };

  for (const [bundler, bundle] of Object.entries(BUNDLERS)) {
    it(`runs from ${bundler}'s bundle, far from any node_modules`, async () => {
      const output = at(`${bundler}/index.js`);
      expect(await bundle(output)).to.eql([]);
      const alone = tempDir();
      copyFileSync(output, join(alone.path, 'index.js'));
      const options = { cwd: alone.path, env: environmentOf(etcd) };
      const program = new Child(process.execPath, ['index.js'], options);
      await program.succeeded().finally(alone.remove);
      expect(program.output).to.equal('handed over\n');
    });
  }
});
