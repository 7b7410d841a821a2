import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import ts from 'typescript';
import { ROOT, useEtcd } from '../support';
import { entryPoints, manifest, Project } from './project';

const tool = (name: string) => join(ROOT, 'node_modules/.bin', name);
const peers = Object.keys(manifest.peerDependencies);
const everyName = entryPoints.map(({ name }) => name);
const driverlessNames = entryPoints
  .filter(({ file }) => !file.includes('/targets/'))
  .map(({ name }) => name);

const TYPED_PROGRAM = `
  import { FencedWriter, fileTarget, Lock, LockClient } from 'etcd-fenced-lock';
  ${driverlessNames.map((name, index) => `export * as entry${index} from '${name}';`).join('\n')}

  const lock = new Lock(new LockClient(), 'name');
  lock.on('acquired', ({ token }) => token.toFixed());
  export const token: Promise<number> = lock.withLock(async (hold) => {
    const writer = await FencedWriter.open(hold, fileTarget('file'));
    // @ts-expect-error A file takes no number.
    await writer.write(1);
    return hold.token;
  });
  // @ts-expect-error There is no such option.
  new Lock(new LockClient(), 'name', { ttl: 1 });
`;

describe('the package, installed from its tarball', function () {
  this.timeout(600_000);
  const etcd = useEtcd();
  let source: Project;
  let project: Project;
  let tarball: string;

  before(async () => {
    // Packing builds afresh, which must not take dist/ from under the other specs.
    source = Project.copyOfCheckout();
    source.borrow('node_modules');
    await source.run('npm', 'pack');
    tarball = join(source.path, `${manifest.name}-${manifest.version}.tgz`);
    project = await Project.installing(tarball, '@types/node@20', 'jest@30.5.2');
  });

  after(() => {
    source?.remove();
    project?.remove();
  });

  /** The names whose exports are missing, or differ between `import` and `require`. */
  async function inconsistent(names: string[]): Promise<string[]> {
    project.write(
      'both.mjs',
      `import { createRequire } from 'node:module';
       for (const name of process.argv.slice(2)) {
         const [imported, required] = [await import(name), createRequire(import.meta.url)(name)];
         const keys = Object.keys(required);
         if (keys.length === 0 || keys.some((key) => imported[key] !== required[key])) console.log(name);
       }`,
    );
    return (await project.run(process.execPath, 'both.mjs', ...names)).split('\n').filter(Boolean);
  }

  it('holds the build and the licence, and no sources or tests', () => {
    const files = readdirSync(join(project.path, 'node_modules', manifest.name));
    expect(files).to.include.members(['dist', 'LICENSE']);
    for (const folder of ['lib', 'spec', 'examples', 'bench', 'chaos', 'scripts']) {
      expect(files).not.to.include(folder);
    }
  });

  it('satisfies publint', async () => {
    const report = await project.run(tool('publint'), tarball, '--strict', '--level=warning');
    expect(report).to.include('All good');
  });

  it('resolves every subpath to its types, in every mode that attw knows', async () => {
    expect(await project.run(tool('attw'), tarball)).to.include('No problems found');
  });

  describe('by itself', () => {
    it("brings no store's driver with it", () => {
      const installed = (peer: string) => existsSync(join(project.path, 'node_modules', peer));
      expect(peers).to.include('pg');
      expect(peers.filter(installed)).to.eql([]);
    });

    it('runs the quick start as an ES module', async () => {
      expect(await project.runQuickStart(etcd.hosts)).to.include('writes 3');
    });

    it('loads every subpath that is not a target', async () => {
      expect(await inconsistent(driverlessNames)).to.eql([]);
    });

    for (const command of Object.keys(manifest.bin ?? {})) {
      it(`installs the command ${command}`, async () => {
        expect(await project.run(`node_modules/.bin/${command}`, '--help')).to.include(command);
      });
    }

    for (const [moduleResolution, module, files] of [
      ['nodenext', 'nodenext', ['typed.mts', 'typed.cts']],
      ['bundler', 'esnext', ['typed.ts']],
    ] as const) {
      it(`has types that accept right uses and refuse wrong ones, under ${moduleResolution}`, async () => {
        const compilerOptions = { module, moduleResolution, strict: true, noEmit: true };
        const environment = { target: 'es2022', lib: ['es2022'], types: ['node'] };
        const config = { files, compilerOptions: { ...compilerOptions, ...environment } };
        for (const file of files) project.write(file, TYPED_PROGRAM);
        project.write('tsconfig.json', JSON.stringify(config));
        expect(await project.run(tool('tsc'), '--skipDefaultLibCheck')).to.equal('');
      });
    }
  });

  describe('beside the drivers', () => {
    before(() => [...peers, '@types/pg'].forEach((name) => project.borrow(`node_modules/${name}`)));

    it('has sound declarations for every subpath', () => {
      project.write('every.mts', everyName.map((name) => `import '${name}';`).join('\n'));
      const options = { module: ts.ModuleKind.NodeNext, strict: true, types: ['node'] };
      const host = { ...ts.createCompilerHost(options), getCurrentDirectory: () => project.path };
      const program = ts.createProgram([join(project.path, 'every.mts')], options, host);
      // The drivers' own declarations take long to check, and are not ours to mend.
      const ours = program
        .getSourceFiles()
        .filter(({ fileName }) => fileName.includes(`/node_modules/${manifest.name}/dist/`));
      expect(ours.length).to.be.above(everyName.length);
      const errors = ours.flatMap((file) => program.getSemanticDiagnostics(file));
      expect(ts.formatDiagnostics(errors, host)).to.equal('');
    });

    it('gives import and require the very same objects, from every subpath', async () => {
      expect(await inconsistent(everyName)).to.eql([]);
    });

    it('works under Jest in a CommonJS project, with no configuration', async () => {
      project.write(
        'lock.test.js',
        `const { FencedWriter, fileTarget, Lock, LockClient, LockHeldError } = require('etcd-fenced-lock');
         const { memoryClient } = require('etcd-fenced-lock/testing');

         test.each(${JSON.stringify(everyName)})('loads %s', (name) => {
           expect(Object.keys(require(name))).not.toEqual([]);
         });

         test.each([
           ['etcd', () => new LockClient({ hosts: ${JSON.stringify(etcd.hosts)} })],
           ['memory', () => memoryClient()],
         ])('excludes a second caller and fences a write, on %s', async (store, newClient) => {
           const client = newClient();
           const lock = new Lock(client, 'jest');
           const file = fileTarget(store + '.txt');
           await lock.withLock(async (hold) => {
             await expect(lock.acquire({ timeoutMs: 0 })).rejects.toThrow(LockHeldError);
             await (await FencedWriter.open(hold, file)).write(new TextEncoder().encode(store));
           });
           expect(String(await file.read())).toBe(store);
           await client.close();
         }, 60000);`,
      );
      const jest = ['--json', '--no-watchman', `--cacheDirectory=${project.path}/.jest`];
      const results = JSON.parse(await project.run('node_modules/.bin/jest', ...jest));
      expect(results).to.include({ numPassedTests: everyName.length + 2, success: true });
    });
  });
});
