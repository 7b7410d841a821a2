// A process that blocks its event loop. It uses the built package, since a thread cannot load
// TypeScript. It prints what happens to it, and is cued by files, which a blocked loop can see.
import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { setImmediate as turn, setTimeout as sleep } from 'node:timers/promises';
import type { Worker } from 'node:worker_threads';
import { Lock, LockClient, type Hold, type LockOptions } from 'etcd-fenced-lock';

const TTL_MS = 6000;
/** Long enough for a lease that is not renewed to have gone from etcd. */
const OUTLAST_MS = TTL_MS + 2000;

const revive = (_: string, value: any) => (value?.type === 'Buffer' ? Buffer.from(value) : value);
const options = JSON.parse(process.env.CLIENT_OPTIONS!, revive);
const client = new LockClient(options);
const lock = (name: string, more?: LockOptions) =>
  new Lock(client, name, { ttlMs: TTL_MS, ...more });

const say = (line: string) => void writeSync(1, `${line}\n`);
const cued = (cue: string) => existsSync(join(process.env.CUES!, cue));
const block = (ms: number) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
const stateOf = (hold: Hold) => (hold.held ? 'held' : hold.signal.reason.reason);

const threads: Worker[] = [];
process.on('worker', (thread) => threads.push(thread));

/** Works, with no turn of the event loop, for this long or until this cue. */
function work(hold: Hold | undefined, until: number | string): void {
  const start = performance.now();
  while (typeof until === 'string' ? !cued(until) : performance.now() < start + until) {
    hold?.progress();
    hold?.throwIfLost();
    if (hold && hold.remainingMs <= 0) throw new Error('A hold that is held has no time left');
    block(20);
  }
}

/** These slices are too long for a renewal that takes several turns of the event loop. */
function slices(reportsAt: 'start' | 'end'): Promise<void> {
  return new Lock(client, 'job').withLock(async (hold) => {
    for (let slice = 0; slice < 5; slice++) {
      if (reportsAt === 'start') hold.progress();
      block(3500);
      if (reportsAt === 'end') hold.progress();
      await turn();
    }
  });
}

const roles = {
  /** With default settings, beside an idle hold of another client with another TTL. */
  async computer() {
    const other = new Lock(new LockClient(options), 'idle', { ttlMs: TTL_MS });
    await using idle = await other.acquire();
    await new Lock(client, 'job').withLock((hold) => {
      say('blocked');
      work(hold, 13_000);
      say('outlasted');
      work(hold, 'stop');
    });
    say(`idle ${stateOf(idle)}`);
  },

  /** Says `delegated` once the thread has renewed, and `outlasted` a TTL after the cue `fault`. */
  sufferer: () =>
    new Lock(client, 'job').withLock((hold) => {
      for (let left = Infinity; hold.remainingMs <= left; work(hold, 1)) left = hold.remainingMs;
      say(`delegated ${hold.token}`);
      work(hold, 'fault');
      work(hold, 12_000);
      say('outlasted');
    }),

  /** Blocks until it is told to stop, and then holds for more than a TTL with its loop turning. */
  voter: () =>
    lock('job').withLock(async (hold) => {
      say('blocked');
      work(hold, 'stop');
      await sleep(OUTLAST_MS);
    }),

  /** Reports progress for a while, and then spins without so much as asking whether it holds. */
  spinner: () =>
    lock('job', { stallTimeoutMs: OUTLAST_MS }).withLock((hold) => {
      say('blocked');
      work(hold, TTL_MS / 2);
      work(undefined, 'stop');
      block(TTL_MS);
    }),

  /** Has three more holds on its lease: one stalls, one is released, and one has no gate. */
  async neighbours() {
    const stalling = await lock('stalling', { stallTimeoutMs: OUTLAST_MS }).acquire();
    const released = await lock('released').acquire();
    await using idle = await lock('idle', { stallTimeoutMs: Infinity }).acquire();
    let releasing;
    await lock('job').withLock((hold) => {
      say('blocked');
      work(hold, TTL_MS / 2);
      releasing = released.release();
      work(hold, 'stop');
      say(`stalling ${stateOf(stalling)}, idle ${stateOf(idle)}`);
    });
    await releasing;
    say(`released ${released.signal.aborted ? 'with a loss' : 'cleanly'}`);
  },

  /** Releases one hold and blocks at once, for less time than a release is waited for. */
  async releaser() {
    const released = await lock('released', { ttlMs: 60_000 }).acquire();
    await using hold = await lock('job', { ttlMs: 60_000 }).acquire();
    const releasing = released.release();
    say('blocked');
    hold.blockFor(() => work(undefined, 'stop'), { timeoutMs: 60_000 });
    await releasing;
    say(`released ${released.signal.aborted ? 'with a loss' : 'cleanly'}`);
  },

  /** Releases a hold that has lost a key, and blocks before the release is sent. */
  async bereftReleaser() {
    const removed = await new Lock(client, process.env.NAMES!.split(',')).acquire();
    await using hold = await new Lock(client, 'job').acquire();
    say('holding');
    work(undefined, 'removed');
    const releasing = removed.release();
    hold.blockFor(() => block(Number(process.env.BLOCK_MS)), { timeoutMs: 60_000 });
    await releasing;
    say(`released ${removed.signal.aborted ? 'with a loss' : 'cleanly'}`);
  },

  /** Asks for another lock, and blocks before it has read the reply. */
  async waiter() {
    await using hold = await lock('job').acquire();
    say('holding');
    while (!cued('ask')) await sleep(20);
    const other = lock('other').withLock(({ token }) => say(`entered ${token}`));
    while (!cued('block')) await sleep(20);
    say('blocked');
    work(hold, 'stop');
    await other;
  },

  stepper: () =>
    lock('job', { stallTimeoutMs: TTL_MS / 2 }).withLock((hold) => {
      const step = () => execFileSync('sh', ['-c', `sleep ${OUTLAST_MS / 1000}; echo dumped`]);
      say(String(hold.blockFor(step, { timeoutMs: 60_000 })).trim());
    }),

  overrunner: () =>
    lock('job').withLock((hold) => {
      say('blocked');
      hold.blockFor(() => work(undefined, 'stop'), { timeoutMs: TTL_MS });
      say('carried on');
    }),

  earlySlicer: () => slices('start'),
  lateSlicer: () => slices('end'),

  /** Reports progress from a loop that turns, until its hold is lost. */
  async turner() {
    await using hold = await new Lock(client, 'job', { ttlMs: 20_000 }).acquire();
    hold.blockFor(() => undefined, { timeoutMs: 100 });
    say('holding');
    for (; hold.remainingMs > 10_000; await sleep(20)) hold.progress();
    say(`threads ${threads.length}`);
  },

  /** Its thread ends in the middle of one hold. The next hold needs a new one. */
  async bereaved() {
    const first = lock('job').withLock(async (hold) => {
      hold.blockFor(() => undefined, { timeoutMs: 60_000 });
      await turn();
      work(hold, TTL_MS);
      void threads[0]!.terminate();
      work(hold, 'never');
    });
    say(await first.catch((error) => error.message));
    await sleep(100);
    await lock('job').withLock((hold) => work(hold, OUTLAST_MS));
  },

  async forgetful() {
    await lock('job', { ttlMs: 4000 }).acquire();
  },

  /** Nothing but its hold keeps it alive. */
  listener: () =>
    lock('awaited', { ttlMs: 3000 }).withLock(({ signal, token }) => {
      say(`holding ${token}`);
      return once(signal, 'abort');
    }),
};

export type Role = keyof typeof roles;

roles[process.argv[2] as Role]().then(
  () => say('done'),
  (error) => say(error.reason ? `lost ${error.reason}` : `failed ${error.stack}`),
);
