import { expect } from 'chai';
import { Lock } from '../../lib';
import { Family } from '../../lib/cli/family';
import { birthOf, liveProcesses, newMarker, processesByPs } from '../../lib/cli/processes';
import { type Child, startProxy, until, useEtcd } from '../support';
import { isAlive, outcomeOf, quoted, sh, signalOwn, started, useCommand } from './command';

const DEAF = `process.on('SIGTERM', () => console.log('got SIGTERM'));
  console.log('pid ' + process.pid); setTimeout(() => {}, 60_000);`;
const DETACH = `require('child_process')
  .spawn(process.execPath, ['-e', ${JSON.stringify(DEAF)}], { detached: true, stdio: 'inherit' })`;

/** A shell with an orphan, and a grandchild that ignores SIGTERM in a session of its own. */
const BROOD = sh(
  `echo pid $$; (sleep 60 & echo pid $!); ${quoted([process.execPath, '-e', DETACH])}; :`,
);

async function pidsOf(run: Child): Promise<number[]> {
  const pids: number[] = [];
  while (pids.length < 3) pids.push(Number((await run.line(/^pid/)).slice(4)));
  expect(pids.filter(isAlive)).to.eql(pids);
  return pids;
}

describe('etcd-fenced-lock run, when it cannot keep its lock', () => {
  const etcd = useEtcd();
  const { clients, argv, spawn, start } = useCommand(etcd);
  const allEnd = (pids: number[]) => until(() => !pids.some(isAlive), { intervalMs: 100 });

  it('sends the command and its descendants SIGTERM, then SIGKILL, and exits with 76', async () => {
    const run = start('run', 'job', '--json', '--kill-after', '2s', ...BROOD);
    const pids = await pidsOf(run);
    await clients.connect().forceRelease('job', (await started(run)).token);
    await run.ready(() => run.output.includes('LOCK_LOST'));
    expect(pids.filter(isAlive)).to.eql([]);
    expect((await run.exited).code).to.equal(76);
    expect(run.lines.filter((line) => line === 'got SIGTERM')).to.have.length(1);
    expect(run.output).to.include('its entry or its lease was removed');
  });

  it('reports the loss, and records no run, even where the command then exits with 0', async () => {
    const script = sh('trap "exit 0" TERM; echo ready; sleep 60 & wait');
    const run = start('run', 'job', '--json', '--once', 'id', ...script);
    await run.line('ready');
    await clients.connect().forceRelease('job', (await started(run)).token);
    expect((await run.exited).code).to.equal(76);
    expect((await new Lock(clients.connect(), 'job').runOnce('id', () => {})).ran).to.equal(true);
  });

  it('outlasts its TTL while etcd answers, and stops the command once it does not', async () => {
    const proxy = await startProxy(etcd.members[0]!.plan.port);
    const script = sh('sleep 6; echo alive; sleep 60');
    const run = start('run', 'job', '--endpoints', proxy.host, '--ttl', '5s', ...script);
    await run.line('alive');
    proxy.hold();
    const { code, output } = await outcomeOf(run).finally(() => proxy.stop());
    expect(code).to.equal(76);
    expect(output).to.include('the lease was not renewed in time');
  });

  it('counts output on either stream as progress, and silence as a stall', async () => {
    const ticks = (to: number) => `for i in $(seq 14); do echo tick >&${to}; sleep 0.25; done`;
    const script = sh(`${ticks(1)}; ${ticks(2)}; echo quiet; sleep 60`);
    const run = start('run', 'job', '--stall-timeout', '3s', ...script);
    const { code, output } = await outcomeOf(run);
    expect([code, run.lines]).to.eql([76, [...Array(14).fill('tick'), 'quiet']]);
    expect(output).to.include('it wrote nothing for --stall-timeout');
    expect(await clients.keys()).to.eql([]);
  });

  it('lets a watched command find that its reader has gone', async () => {
    const line = `${quoted(argv('run', 'job', '--stall-timeout', '1h', '--', 'yes'))} | head -n 1`;
    expect(await spawn(['sh', '-c', line]).succeeded()).to.equal('y');
    expect(await clients.keys()).to.eql([]);
  });

  it('has them stopped when it is killed, with its whole group', async () => {
    const run = start('run', 'job', '--json', '--ttl', '1h', '--kill-after', '100ms', ...BROOD);
    const pids = await pidsOf(run);
    await started(run);
    run.signal('SIGKILL');
    await allEnd(pids);
  });

  it('has them stopped when it is frozen, and reports the loss when it wakes', async () => {
    const run = start('run', 'job', '--json', '--ttl', '4s', ...BROOD);
    const pids = await pidsOf(run);
    await started(run);
    run.freeze();
    await allEnd(pids);
    const successor = await new Lock(clients.connect(), 'job').acquire();
    run.thaw();
    expect((await run.exited).code).to.equal(76);
    expect(await clients.connect().isCurrent('job', successor.token)).to.equal(true);
  });

  for (const cause of ['is killed', 'stalls']) {
    it(`cuts a long --kill-after short of the next holder, where it ${cause}`, async () => {
      const flags = ['--json', '--ttl', '6s', '--kill-after', '1h'];
      if (cause === 'stalls') flags.push('--stall-timeout', '2s');
      const run = start('run', 'job', ...flags, ...sh('trap "" TERM; echo ready; exec sleep 60'));
      await run.line('ready');
      const { pid } = await started(run);
      if (cause === 'is killed') run.signal('SIGKILL');
      expect(await new Lock(clients.connect(), 'job').withLock(() => isAlive(pid))).to.equal(false);
    });
  }

  it('stops the command itself, and releases, when its watchdog is killed', async () => {
    const run = start('run', 'job', '--json', '--', 'sleep', '60');
    const { pid } = await started(run);
    const isWatchdog = (each: { pid: number; parent: number }) =>
      each.parent === run.process.pid && each.pid !== pid;
    signalOwn(liveProcesses().find(isWatchdog)!.pid, 'SIGKILL');
    await allEnd([pid]);
    expect((await run.exited).code).to.equal(76);
    expect(await clients.keys()).to.eql([]);
  });

  it("spares a process that has been given the pid of the command, and that one's session", async () => {
    const stranger = spawn(['sh', '-c', 'sleep 60 & echo $!; wait']);
    const pids = [stranger.process.pid!, Number(await stranger.line())];
    const familyOf = (born: string | undefined) =>
      new Family({ marker: newMarker(), child: { pid: pids[0]!, born } });
    await familyOf(birthOf(process.ppid)).stop(0);
    expect(pids.filter(isAlive)).to.eql(pids);
    await familyOf(birthOf(pids[0]!)).stop(0);
    await allEnd(pids);
  });

  it('can know processes by ps, as it must on macOS', () => {
    const { pid } = spawn(['sleep', '60']).process;
    const found = processesByPs().find((each) => each.pid === pid);
    expect(found).to.include({ parent: process.pid, session: pid });
    expect(found!.born).to.match(/\d:\d\d:\d\d/);
  });
});
