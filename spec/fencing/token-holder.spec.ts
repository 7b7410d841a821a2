import { expect } from 'chai';
import { once } from 'node:events';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { FencedError } from '../../lib/errors';
import type { Call, Target } from '../../lib/fencing/target';
import { etcdTarget } from '../../lib/fencing/targets/etcd';
import { fencedTimestamps } from '../../lib/fencing/timestamps';
import { FencedWriter } from '../../lib/fencing/writer';
import { LockClient } from '../../lib/locks/client';
import type { Hold } from '../../lib/locks/hold';
import { Election } from '../../lib/locks/election';
import { memoryClient } from '../../lib/testing';
import { holdControlOf } from '../../lib/locks/hold-control';
import { Lock } from '../../lib/locks/lock';
import { rejection, ROOT, useEtcd } from '../support';
import { callbackTarget } from './callback-target';

/** The library loaded once more, with classes of its own. */
function secondCopy(): typeof import('../../lib') {
  const load = createRequire(__filename);
  const first = Object.entries(load.cache).filter(([path]) => path.startsWith(join(ROOT, 'lib')));
  for (const [path] of first) Reflect.deleteProperty(load.cache, path);
  try {
    return load('../../lib');
  } finally {
    Object.assign(load.cache, Object.fromEntries(first));
  }
}

describe('FencedWriter, given a hold', () => {
  const etcd = useEtcd();
  let client: LockClient;
  let lock: Lock;
  let count = 0;
  const holds: Hold[] = [];

  const mustNotRun = () => expect.fail('The write reached the target.');
  const aborted = async ({ signal }: Call) =>
    void (signal.aborted || (await once(signal, 'abort')));

  beforeEach(() => {
    client = new LockClient(etcd.options);
    lock = new Lock(client, `job-${++count}`, { ttlMs: 60_000 });
  });
  afterEach(async () => {
    await Promise.all(holds.splice(0).map((hold) => hold.release()));
    await client.close();
  });

  async function openWriter(options = {}) {
    const hold = await lock.acquire(options);
    holds.push(hold);
    const writer = await FencedWriter.open(hold, callbackTarget);
    return { hold, writer, revoke: () => client.forceRelease(hold.name, hold.token) };
  }

  it('refuses to write or open after the release', async () => {
    const { hold, writer } = await openWriter();
    await hold.release();
    const released = { code: 'LOCK_LOST', reason: 'released' };
    expect(await rejection(writer.write(mustNotRun))).to.include(released);
    expect(await rejection(FencedWriter.open(hold, { open: mustNotRun }))).to.include(released);
  });

  it('stops the write under way at a loss, and refuses those queued behind it', async () => {
    const { hold, writer, revoke } = await openWriter();
    const first = writer.write(async (call) => {
      await revoke();
      await aborted(call);
      call.signal.throwIfAborted();
    });
    const errors = await Promise.all([first, writer.write(mustNotRun)].map(rejection));
    expect(hold.signal.reason).to.include({ reason: 'revoked' });
    expect(errors).to.have.members([hold.signal.reason, hold.signal.reason]);
  });

  it('stops a stream at its next chunk after the release', async () => {
    const { hold, writer } = await openWriter();
    const reason = await writer.write(async (call) => {
      await hold.release();
      call.progress();
      return call.signal.reason;
    });
    expect(reason).to.include({ reason: 'released' });
  });

  it('reports a write that committed as done, though the hold was lost meanwhile', async () => {
    const { hold, writer, revoke } = await openWriter();
    const commit = (call: Call) => revoke().then(() => aborted(call).then(() => 'committed'));
    expect(await writer.write(commit)).to.equal('committed');
    expect(hold.held).to.equal(false);
  });

  it('gives up opening at a loss', async () => {
    const { hold, revoke } = await openWriter();
    const silent: Target<void> = { open: () => new Promise(() => void revoke()) };
    expect(await rejection(FencedWriter.open(hold, silent))).to.include({ reason: 'revoked' });
  });

  it("still writes after the caller's own abort, since the lock is still held", async () => {
    const stop = new AbortController();
    const { writer } = await openWriter({ signal: stop.signal });
    stop.abort();
    expect(await writer.write((call) => call.signal.aborted)).to.equal(false);
  });

  for (const step of ['write', 'open']) {
    it(`loses the hold when ${step} is refused, though the work swallows the refusal`, async () => {
      let refusal: unknown;
      const work = lock.withLock(async (hold) => {
        const open = () => FencedWriter.open(hold, etcdTarget(client));
        const writer = await open();
        await FencedWriter.open({ name: hold.name, token: hold.token + 9 }, etcdTarget(client));
        refusal = await rejection(step === 'open' ? open() : writer.write([]));
        expect(hold.signal.reason.cause).to.equal(refusal);
      });
      expect(await rejection(work)).to.include({ reason: 'fenced', completed: true });
      expect(refusal).to.be.instanceOf(FencedError);
    });
  }

  it("keeps the hold when a write fails otherwise, or passes on another token's refusal", async () => {
    const { hold, writer } = await openWriter();
    for (const error of [new Error('failed'), new FencedError(hold.token + 1, hold.token + 2)]) {
      expect(await rejection(writer.write(() => Promise.reject(error)))).to.equal(error);
    }
    expect(hold.held).to.equal(true);
  });

  it('fences each of several names', async () => {
    const open = (...names: string[]) =>
      new Lock(client, names).withLock(async (hold) => {
        await FencedWriter.open(hold, etcdTarget(client));
        return hold.toJSON();
      });
    const [older, newer] = [await open('a', 'b'), await open('b', 'c')];
    const refusal = await rejection(FencedWriter.open(older, etcdTarget(client)));
    expect(refusal).to.include({ token: older.token, highest: newer.token });
  });

  it('refuses a shared hold', async () => {
    const error = await rejection(openWriter({ mode: 'shared' }));
    expect(error).to.be.instanceOf(TypeError).with.property('message').that.includes('exclusive');
  });

  it('refuses a shared hold as a copy and as JSON', async () => {
    const hold = await lock.acquire({ mode: 'shared' });
    holds.push(hold);
    const { name } = hold;
    for (const form of [
      { ...hold },
      JSON.parse(JSON.stringify(hold)),
      { name, token: 0 },
      { name, token: 5, mode: 'shared' },
      { name, token: 5, mode: 'semaphore' },
    ]) {
      const error = await rejection(FencedWriter.open(form, { open: mustNotRun }));
      expect(error).to.be.instanceOf(TypeError).with.property('message').that.includes('exclusive');
    }
  });

  it('takes a copy of a hold for the hold, unless its token was replaced', async () => {
    const { hold } = await openWriter();
    const copy = await FencedWriter.open({ ...hold }, callbackTarget);
    const other = await FencedWriter.open({ ...hold, token: hold.token + 1 }, callbackTarget);
    await hold.release();
    expect(await rejection(copy.write(mustNotRun))).to.include({ reason: 'released' });
    expect(await other.write(() => 'written')).to.equal('written');
  });

  it('works with the writer and the errors of a second copy of the package', async () => {
    const second = secondCopy();
    expect(second.FencedError).not.to.equal(FencedError);
    for (const [Writer, Refusal] of [
      [second.FencedWriter, FencedError],
      [FencedWriter, second.FencedError],
    ] as const) {
      await using hold = await lock.acquire();
      const writer = await Writer.open(hold, callbackTarget);
      await rejection(writer.write(() => Promise.reject(new Refusal(hold.token, hold.token + 1))));
      expect(hold.signal.reason).to.include({ reason: 'fenced' });
    }
  });

  it("shares a hold's count of timestamps with a second copy of the package", async () => {
    const { hold } = await openWriter();
    const first = fencedTimestamps(hold)();
    expect(secondCopy().fencedTimestamps({ ...hold } as Hold)()).to.equal(first + 1n);
  });

  it('keeps the hold when a write times out', async () => {
    const { hold, writer } = await openWriter();
    const hanging = (call: Call) => aborted(call).then(() => call.signal.throwIfAborted());
    const error = await rejection(writer.write(hanging, { timeoutMs: 10 }));
    expect(error).to.include({ name: 'TimeoutError', code: 'TARGET_TIMEOUT' });
    expect(hold.held).to.equal(true);
  });

  describe('that limits how long a call may stall', () => {
    const hanging = (call: Call) => aborted(call).then(() => call.signal.throwIfAborted());

    async function openLimited(callStallMs: number) {
      const { hold } = await openWriter();
      Object.defineProperty(holdControlOf(hold), 'callStallMs', { value: callStallMs });
      return { hold, writer: await FencedWriter.open(hold, callbackTarget) };
    }

    it('ends a write and an opening that make no progress', async () => {
      const { hold, writer } = await openLimited(20);
      const silent: Target<void> = { open: () => new Promise(() => {}) };
      for (const call of [() => writer.write(hanging), () => FencedWriter.open(hold, silent)]) {
        expect((await rejection(call())).message).to.include('no progress for 20 ms');
      }
    });

    it("applies to a leader, unless its election's stallTimeoutMs was given", async () => {
      await using client = memoryClient();
      const limitOf = (options: object) =>
        new Election(client, 'leader', options).run((hold) => holdControlOf(hold)!.callStallMs);
      expect(await limitOf({ ttlMs: 200_000 })).to.equal(600_000);
      expect(await limitOf({ stallTimeoutMs: Infinity })).to.equal(undefined);
    });

    it('leaves a write alone that reports progress, or has a timeoutMs', async () => {
      const { writer } = await openLimited(1000);
      const busy = async (call: Call) => {
        for (let step = 0; step < 120; step++) await sleep(10).then(call.progress);
        return call.signal.aborted;
      };
      expect(await writer.write(busy)).to.equal(false);
      const slow = (call: Call) => sleep(1200).then(() => call.signal.aborted);
      expect(await writer.write(slow, { timeoutMs: 60_000 })).to.equal(false);
    });
  });

  describe('with a stall timeout', () => {
    let skippedMs: number;
    const now = performance.now;

    beforeEach(() => {
      lock = new Lock(client, `job-${count}`, { ttlMs: 600_000, stallTimeoutMs: 60_000 });
      skippedMs = 0;
      performance.now = () => now.call(performance) + skippedMs;
    });
    afterEach(() => (performance.now = now));

    it('counts each write, and each chunk of one, as progress', async () => {
      const { hold, writer } = await openWriter();
      await writer.write(() => (skippedMs += 40_000));
      await writer.write((call) => {
        skippedMs += 40_000;
        call.progress();
        skippedMs += 40_000;
      });
      expect(hold.held).to.equal(true);
    });

    it("allows a write its timeoutMs, and then goes back to the hold's stall timeout", async () => {
      const { hold, writer } = await openWriter();
      await writer.write(() => (skippedMs += 200_000), { timeoutMs: 300_000 });
      expect(hold.held).to.equal(true);
      skippedMs += 61_000;
      expect(hold.held).to.equal(false);
    });

    it('does not stall sooner because a write has a short timeoutMs', async () => {
      const { hold, writer } = await openWriter();
      await writer.write(() => (skippedMs += 50_000), { timeoutMs: 10_000 });
      expect(hold.held).to.equal(true);
    });

    it('does not count a write that fails', async () => {
      const { writer } = await openWriter();
      skippedMs += 40_000;
      await rejection(writer.write(() => Promise.reject(new Error('failed'))));
      skippedMs += 40_000;
      expect(await rejection(writer.write(mustNotRun))).to.include({ reason: 'stalled' });
    });
  });
});
