import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { Lock, type LockClientOptions } from '../../lib';
import { type Scene, useScenarios } from '../faults/support';
import { ensureBuilt, startScript, tempDir, until } from '../support';
import type { Role } from './worker';

const cleanUps: (() => unknown)[] = [];

function start(
  s: Scene,
  role: Role,
  options: LockClientOptions = {},
  more: NodeJS.ProcessEnv = {},
) {
  const cues = tempDir();
  const CLIENT_OPTIONS = JSON.stringify({ ...s.etcd.options, ...options });
  const env = { CLIENT_OPTIONS, CUES: cues.path, ...more };
  const child = startScript(require.resolve('./worker'), [role], { env });
  cleanUps.push(() => child.kill().then(cues.remove));
  return Object.assign(child, {
    cue: (name: string) => writeFileSync(join(cues.path, name), ''),
    /** Waits for it to end by itself, and gives its last lines. */
    async ending(lines = 1) {
      await until(() => child.exit, { timeoutMs: 45_000 });
      await child.succeeded();
      return child.lines.slice(-lines);
    },
  });
}

const tokenIn = (line: string) => Number(line.split(' ')[1]);
const lockOf = (s: Scene, name: string) => new Lock(s.client(), name, { ttlMs: 30_000 });
/** Resolves once the lock has been free for this process. */
const takeAndRelease = (s: Scene, name: string) =>
  lockOf(s, name).withLock(() => undefined, { timeoutMs: 45_000 });

describe('The heartbeat thread', () => {
  before(function () {
    this.timeout(300_000);
    return ensureBuilt();
  });
  after(() => Promise.all(cleanUps.map((cleanUp) => cleanUp())));

  describe('keeps', () => {
    const scenario = useScenarios();

    scenario(
      "every client's holds while work reports progress, with TLS and a user",
      async (s) => {
        const worker = start(s, 'computer');
        await worker.line('blocked');
        const blockedAt = Date.now();
        await worker.line('outlasted');
        for (const name of ['job', 'idle'])
          expect(await lockOf(s, name).tryAcquire()).to.equal(null);
        const client = s.client();
        const shownAt = async () => Number((await client.inspect('job')).holders[0]!.progressAt);
        await until(async () => (await shownAt()) > blockedAt + 5000, { intervalMs: 500 });
        worker.cue('stop');
        expect(await worker.ending(2)).to.eql(['idle held', 'done']);
      },
      { tls: true, auth: true },
    );

    scenario('a hold through a step in blockFor', async (s) => {
      expect(await start(s, 'stepper').ending(2)).to.eql(['dumped', 'done']);
    });

    for (const [role, when] of [
      ['earlySlicer', 'start'],
      ['lateSlicer', 'end'],
    ] as const) {
      scenario(
        `a hold through slices of 3.5 s, one turn apart, that report at their ${when}`,
        async (s) => {
          expect(await start(s, role).ending()).to.eql(['done']);
        },
      );
    }

    scenario(
      'a hold through the death of the leader that it renews with',
      async (s) => {
        const [first] = s.etcd.members;
        if ((await s.etcd.leader()) !== first) await s.etcd.moveLeader(first);
        const worker = start(s, 'sufferer');
        await worker.line('delegated');
        await first!.kill();
        worker.cue('fault');
        expect(await worker.ending(2)).to.eql(['outlasted', 'done']);
      },
      { members: 3 },
    );

    scenario(
      'a hold through an election, after which the old leader revokes the lease that it knew',
      async (s) => {
        const worker = start(s, 'voter');
        await worker.line('blocked');
        const leaseOfEntry = async () =>
          (await s.etcd.client.getAll().prefix('locks/job/').exec()).kvs[0]!.lease;
        const old = await leaseOfEntry();
        await s.etcd.moveLeader();
        await until(async () => (await leaseOfEntry()) !== old);
        await s.etcd.client.leaseClient.leaseRevoke({ ID: old });
        // Longer than the new lease would last by itself.
        await sleep(8000);
        worker.cue('stop');
        expect(await worker.ending()).to.eql(['done']);
      },
      { members: 3 },
    );
  });

  describe('lets others in, while the loop is still blocked,', () => {
    const scenario = useScenarios();

    scenario('where the work has stopped making progress', async (s) => {
      const worker = start(s, 'spinner');
      await worker.line('blocked');
      await takeAndRelease(s, 'job');
      worker.cue('stop');
      expect(await worker.ending()).to.eql(['lost stalled']);
    });

    scenario('where a step outlasts its timeoutMs', async (s) => {
      const worker = start(s, 'overrunner');
      await worker.line('blocked');
      await takeAndRelease(s, 'job');
      worker.cue('stop');
      expect(await worker.ending(2)).to.eql(['blocked', 'lost stalled']);
    });

    scenario('where another hold on the lease has stalled or was released', async (s) => {
      const worker = start(s, 'neighbours');
      await worker.line('blocked');
      await Promise.all([takeAndRelease(s, 'stalling'), takeAndRelease(s, 'released')]);
      for (const name of ['job', 'idle']) expect(await lockOf(s, name).tryAcquire()).to.equal(null);
      worker.cue('stop');
      const lines = ['stalling stalled, idle held', 'released cleanly', 'done'];
      expect(await worker.ending(3)).to.eql(lines);
    });

    scenario('where a release had not been sent, and that release is clean', async (s) => {
      const worker = start(s, 'releaser');
      await worker.line('blocked');
      await takeAndRelease(s, 'released');
      worker.cue('stop');
      expect(await worker.ending(2)).to.eql(['released cleanly', 'done']);
    });

    scenario('where a waiter cannot take its turn, although its grant is on the way', async (s) => {
      const proxy = await s.proxy();
      const worker = start(s, 'waiter', { hosts: proxy.host });
      await worker.line('holding');
      const connections = [...proxy.connections];
      for (const connection of connections) connection.hold('down');
      worker.cue('ask');
      await until(async () => (await s.entries()).length === 2);
      worker.cue('block');
      await worker.line('blocked');
      for (const connection of connections) connection.release();

      const other = lockOf(s, 'other');
      const hold = await other.acquire({ timeoutMs: 45_000 });
      worker.cue('stop');
      const client = s.client();
      await worker.ready(async () => (await client.inspect('other')).waiters.length === 1);
      await hold.release();
      expect(tokenIn(await worker.line('entered'))).to.be.above(hold.token);
      expect(await worker.ending()).to.eql(['done']);
    });

    scenario('where the process is frozen', async (s) => {
      const worker = start(s, 'sufferer');
      await worker.line('delegated');
      worker.freeze();
      await takeAndRelease(s, 'job');
      worker.thaw();
      expect(await worker.ending()).to.eql(['lost expired']);
    });
  });

  describe('besides,', () => {
    const scenario = useScenarios();

    scenario('tells a blocked loop of a forced removal', async (s) => {
      const worker = start(s, 'sufferer');
      await s.client().forceRelease('job', tokenIn(await worker.line('delegated')));
      expect(await worker.ending()).to.eql(['lost revoked']);
    });

    for (const [what, NAMES, BLOCK_MS] of [
      ['outlasts the wait for it', 'a', '8000'],
      ['lets the thread delete its other keys', 'a,b', '3000'],
    ]) {
      scenario(`tells a release of a removal, after a block that ${what}`, async (s) => {
        const worker = start(s, 'bereftReleaser', {}, { NAMES, BLOCK_MS });
        await worker.line('holding');
        await s.etcd.client.delete().prefix('locks/a/');
        worker.cue('removed');
        expect(await worker.ending(2)).to.eql(['released with a loss', 'done']);
      });
    }

    scenario('does not load what NODE_OPTIONS preloads', async (s) => {
      const dir = tempDir();
      cleanUps.push(dir.remove);
      const preload = join(dir.path, 'preload.cjs');
      // The threads of tsx have `workerData`.
      const program = `const { isMainThread, workerData } = require('node:worker_threads');
        if (!isMainThread && !workerData) throw new Error('The port is in use');`;
      writeFileSync(preload, program);
      const worker = start(s, 'stepper', {}, { NODE_OPTIONS: `--require ${preload}` });
      expect(await worker.ending(2)).to.eql(['dumped', 'done']);
    });

    scenario('tells a blocked loop that etcd is out of reach', async (s) => {
      const proxy = await s.proxy();
      const worker = start(s, 'sufferer', { hosts: proxy.host });
      await worker.line('delegated');
      proxy.swallow();
      expect(await worker.ending()).to.eql(['lost expired']);
      proxy.cut();
    });

    scenario('loses a hold safely where it ends, and starts again for the next', async (s) => {
      const [message, outcome] = await start(s, 'bereaved').ending(2);
      expect(message).to.include('the heartbeat thread did not renew it');
      expect(outcome).to.equal('done');
    });

    scenario('is not started by a short step, nor by an outage while the loop turns', async (s) => {
      const proxy = await s.proxy();
      const worker = start(s, 'turner', { hosts: proxy.host });
      await worker.line('holding');
      proxy.swallow();
      expect(await worker.line('threads')).to.equal('threads 0');
      proxy.heal();
      proxy.cut();
      await worker.ending();
    });
  });
});

describe('A hold that is never released', () => {
  const scenario = useScenarios();

  scenario(
    'lets a finished script end, and keeps one alive whose callback awaits it',
    async (s) => {
      await ensureBuilt();
      const listener = start(s, 'listener');
      const token = tokenIn(await listener.line('holding'));
      expect(await start(s, 'forgetful').ending()).to.eql(['done']);
      expect(await s.client().forceRelease('awaited', token)).to.equal(true);
      expect(await listener.ending()).to.eql(['lost revoked']);
    },
  );
});
