// Installs other runtimes, package managers and Next.js, which takes too long for every run:
// npx mocha spec/package/bundle-runtimes.ts
import { join } from 'node:path';
import { expect } from 'chai';
import { Child, freePorts, run, startProxy, until, useEtcd, type TcpProxy } from '../support';
import { environmentOf, HAND_OVER, MAIN } from './bundle-program';
import { manifest, Project } from './project';

describe('the package, from its tarball', function () {
  this.timeout(900_000);
  const etcd = useEtcd({ tls: true, auth: true });
  const projects: Project[] = [];
  let tarball: string;
  let silent: TcpProxy;
  let env: NodeJS.ProcessEnv;

  before(async () => {
    const source = Project.copyOfCheckout();
    projects.push(source);
    source.borrow('node_modules');
    await source.run('npm', 'pack');
    tarball = join(source.path, `${manifest.name}-${manifest.version}.tgz`);
    // A program ends only if the socket to this first host can be closed.
    silent = await startProxy(etcd.hosts[0]!);
    silent.swallow();
    env = { ...environmentOf(etcd), ETCD_ENDPOINTS: [silent.host, ...etcd.hosts].join() };
  });

  after(async () => {
    await silent?.stop();
    for (const project of projects) project.remove();
  });

  /** A project with the program, and a way to run the tool that `packages` bring. */
  async function withTool(name: string, ...packages: string[]) {
    const tools = await Project.installing(...packages);
    projects.push(tools);
    tools.write('main.mjs', MAIN);
    const command = join(tools.path, 'node_modules/.bin', name);
    console.log(`      ${name}: ${(await tools.run(command, '--version')).split('\n')[0]}`);
    return { tools, command };
  }

  function emptyProject(): Project {
    const project = new Project();
    projects.push(project);
    project.write('package.json', '{ "private": true }');
    project.write('main.mjs', MAIN);
    return project;
  }

  async function expectHandOver({ path }: Project, command: string, ...args: string[]) {
    expect(await run(command, [...args, 'main.mjs'], { cwd: path, env })).to.equal('handed over');
  }

  it('runs on Bun', async () => {
    const { tools, command } = await withTool('bun', 'bun', tarball);
    await expectHandOver(tools, command);
  });

  it('runs on Deno', async () => {
    const { tools, command } = await withTool('deno', 'deno', tarball);
    await expectHandOver(tools, command, 'run', '--allow-all');
  });

  it('runs where pnpm has installed it', async () => {
    const { command } = await withTool('pnpm', 'pnpm@10');
    const project = emptyProject();
    await project.run(command, 'add', tarball);
    await expectHandOver(project, process.execPath);
  });

  it("runs under Yarn's Plug'n'Play", async () => {
    const { command } = await withTool('yarn', '@yarnpkg/cli-dist');
    const project = emptyProject();
    const registry = await project.run('npm', 'config', 'get', 'registry');
    const settings = {
      nodeLinker: 'pnp',
      npmRegistryServer: registry,
      unsafeHttpWhitelist: [new URL(registry).hostname],
    };
    project.write('.yarnrc.yml', JSON.stringify(settings));
    await project.run(command, 'add', `${manifest.name}@${tarball}`);
    await expectHandOver(project, command, 'node');
  });

  it('runs in a route of Next.js', async () => {
    const { tools, command } = await withTool('next', 'next', 'react', 'react-dom', tarball);
    tools.write('app/hand-over.js', HAND_OVER);
    tools.write(
      'app/lock/route.js',
      `import { handOver } from '../hand-over';
       export const POST = async () => new Response(await handOver());`,
    );
    const options = { cwd: tools.path, env: { ...env, NEXT_TELEMETRY_DISABLED: '1' } };
    await run(command, ['build'], options);
    const [port] = await freePorts(1);
    const server = new Child(command, ['start', '-H', '127.0.0.1', '-p', String(port)], options);
    try {
      const reply = await until(() => fetch(`http://127.0.0.1:${port}/lock`, { method: 'POST' }));
      expect(await reply.text(), server.output).to.equal('handed over');
    } finally {
      await server.kill();
    }
  });
});
