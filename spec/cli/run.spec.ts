import { expect } from 'chai';
import { Lock } from '../../lib';
import { tempDir, until, useEtcd } from '../support';
import { isAlive, quoted, sh, started, useCommand } from './command';

describe('etcd-fenced-lock run', () => {
  const etcd = useEtcd();
  const { clients, argv, spawn, start, exec } = useCommand(etcd);
  const stateOf = () => clients.connect().inspect('job');
  const hold = (mode?: 'shared') =>
    new Lock(clients.connect({ holder: 'other' }), 'job').acquire({ mode });

  it('holds the lock while the command runs, and passes on its input and exit code', async () => {
    const script = 'echo "$LOCK_NAME $FENCING_TOKEN"; read -r code; exit "$code"';
    const run = start('run', 'job', '--holder', 'me', ...sh(script));
    const line = await run.line();
    const [entry] = (await stateOf()).holders;
    expect([line, entry!.holder]).to.eql([`job ${entry!.token}`, 'me']);
    run.send('7');
    expect((await run.exited).code).to.equal(7);
    expect(run.output).to.equal(`${line}\n`);
    expect(await clients.keys()).to.eql([]);
  });

  it('uses no shell, and leaves the flags after -- to the command', async () => {
    const words = ['$HOME', '; *', '--json', '--', '--help', ''];
    const { code, stdout } = await exec('run', 'job', '--', 'printf', '[%s]', ...words);
    expect([code, stdout]).to.eql([0, words.map((word) => `[${word}]`).join('')]);
  });

  it('exits with 127 or 126 where the command cannot be found or run', async () => {
    const [missing, directory] = await Promise.all([
      exec('run', 'a', '--', 'echo hello'),
      exec('run', 'b', '--', __dirname),
    ]);
    expect([missing.code, directory.code]).to.eql([127, 126]);
    expect(missing.output).to.include('"echo hello" was not found');
    expect(await clients.keys()).to.eql([]);
  });

  it('waits its turn, silently off a terminal', async () => {
    const first = await hold();
    const run = start('run', 'job', '--', 'echo', 'ran');
    await until(async () => (await stateOf()).waiters.length, { intervalMs: 100 });
    expect(run.output).to.equal('');
    await first.release();
    await run.succeeded();
    expect(run.output).to.equal('ran\n');
  });

  it('exits with 75, naming the holder, under --try or after --timeout', async () => {
    await hold();
    for (const flags of [['--try'], ['--timeout', '2s']]) {
      const { code, output } = await exec('run', 'job', ...flags, '--', 'echo', 'ran');
      expect([code, output]).to.eql([75, 'etcd-fenced-lock: job is held by other.\n']);
    }
    expect(await clients.keys()).to.have.length(1);
  });

  it('runs beside other shared holders with --shared', async () => {
    await hold('shared');
    expect((await exec('run', 'job', '--shared', '--try', '--', 'true')).code).to.equal(0);
  });

  it('with --once, runs again after a failure or an interruption, but not after a success', async () => {
    const once = ['run', 'job', '--once', '2027-01'];
    expect((await exec(...once, '--', 'false')).code).to.equal(1);

    const interrupted = start(...once, ...sh('trap "exit 0" TERM; echo ready; sleep 60 & wait'));
    await interrupted.line('ready');
    interrupted.process.kill('SIGTERM');
    expect((await interrupted.exited).code).to.equal(143);
    expect(interrupted.output).to.include('Run 2027-01 of job was not recorded');

    expect((await exec(...once, '--', 'echo', 'ran')).output).to.equal('ran\n');
    const { code, stdout, output } = await exec(...once, '--', 'echo', 'ran');
    expect([code, stdout]).to.eql([0, '']);
    expect(output).to.include('Run 2027-01 of job has succeeded already');
  });

  it('gives a --shared command no token, not even that of an enclosing run', async () => {
    const script = sh('echo "$LOCK_NAME ${FENCING_TOKEN-unset}"');
    const run = spawn(argv('run', 'job', '--shared', '--json', ...script), { FENCING_TOKEN: '7' });
    expect(await started(run)).to.have.keys('event', 'name', 'pid');
    expect(await run.succeeded()).to.equal('job unset');
  });

  describe('where the command leaves a process in the background', () => {
    const linuxOnly = process.platform === 'linux' ? it : it.skip;

    it('ends it before the release, says so, and keeps the exit code', async () => {
      const work = 'trap "echo tidying; read -r _ <&3; exit" TERM; echo $$; sleep 60 & wait';
      const script = sh(`exec 3<&0; sh -c '${work}' & read -r _; exit 3`);
      const run = start('run', 'job', '--kill-after', '1m', ...script);
      const pid = Number(await run.line());
      run.send();
      await run.line('tidying');
      expect((await stateOf()).holders).to.have.length(1);
      run.send();
      expect([(await run.exited).code, isAlive(pid)]).to.eql([3, false]);
      expect(run.output).to.include('or give --leave-running');
    });

    it('kills one that ignores SIGTERM', async () => {
      const script = sh('trap "" TERM; sleep 600 >/dev/null 2>&1 & echo $!');
      const { code, stdout } = await exec('run', 'job', ...script);
      expect([code, isAlive(Number(stdout))]).to.eql([0, false]);
    });

    linuxOnly('ends a daemon, which has left both its parent and its session', async () => {
      const script = `const options = { detached: true, stdio: 'ignore' };
        console.log(require('child_process').spawn('sleep', ['60'], options).pid); process.exit();`;
      const { code, stdout } = await exec('run', 'job', '--', process.execPath, '-e', script);
      expect([code, isAlive(Number(stdout))]).to.eql([0, false]);
    });

    it("lets one finish that only passes on the command's output", async () => {
      const { output } = await exec('run', 'job', '--', 'bash', '-c', 'exec > >(sort); echo last');
      expect(output).to.equal('last\n');
    });

    it('leaves it with --leave-running', async () => {
      const dir = tempDir();
      const loop = `while [ -d ${quoted([dir.path])} ]; do sleep 0.2; done`;
      const script = sh(`(${loop}) >/dev/null 2>&1 & echo $!`);
      const { stdout } = await exec('run', 'job', '--leave-running', ...script);
      expect(isAlive(Number(stdout))).to.equal(true);
      dir.remove();
    });
  });

  describe('given a signal', () => {
    it('forwards it once, even where it was sent to the whole group', async () => {
      const signals = ['SIGHUP', 'SIGINT', 'SIGQUIT', 'SIGUSR1', 'SIGUSR2', 'SIGTERM'] as const;
      const script = `for (const s of ${JSON.stringify(signals)}) process.on(s, () => console.log(s));
        process.stdin.on('data', () => process.exit(3)); console.log('ready');`;
      const run = start('run', 'job', '--', process.execPath, '-e', script);
      await run.line('ready');
      for (const signal of signals) {
        run.signal(signal);
        await run.line(signal);
      }
      expect((await stateOf()).holders).to.have.length(1);
      run.send();
      expect((await run.exited).code).to.equal(3);
      expect(run.lines).to.eql(['ready', ...signals]);
    });

    it('keeps the lock until the children of a shell that died of it have ended', async () => {
      const inner = 'trap "echo tidying" TERM; echo ready; read -r _ <&3; read -r _ <&3';
      const run = start('run', 'job', '--json', ...sh(`sh -c '${inner}' 3<&0; echo next step`));
      await run.line('ready');
      const { pid } = await started(run);
      run.process.kill('SIGTERM');
      await run.line('tidying');
      expect([isAlive(pid), (await stateOf()).holders.length]).to.eql([false, 1]);
      run.send('\n');
      expect((await run.exited).code).to.equal(143);
      expect(await clients.keys()).to.eql([]);
    });

    it('stops a descendant in a session of its own, which the signal makes an orphan', async () => {
      const script = `const options = { detached: true, stdio: 'ignore' };
        console.log(require('child_process').spawn('sleep', ['60'], options).pid);`;
      const run = start('run', 'job', '--', process.execPath, '-e', script);
      const descendant = Number(await run.line());
      run.process.kill('SIGTERM');
      expect([(await run.exited).code, isAlive(descendant)]).to.eql([143, false]);
    });

    it('leaves the queue, where it is still waiting', async () => {
      const first = await hold();
      const run = start('run', 'job', '--json', '--', 'echo', 'ran');
      await run.ready(() => run.output.endsWith('\n'));
      const event = { event: 'waiting', name: 'job', holder: 'other', token: first.token };
      expect(JSON.parse(run.output)).to.eql(event);
      run.process.kill('SIGINT');
      expect([(await run.exited).code, run.lines]).to.eql([130, []]);
      expect(await clients.keys()).to.have.length(1);
    });
  });
});
