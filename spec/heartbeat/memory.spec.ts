import { install } from '@sinonjs/fake-timers';
import { expect } from 'chai';
import { Lock, LockLostError, type Hold } from '../../lib';
import { memoryClient, type MemoryClient } from '../../lib/testing';
import { rejection } from '../support';
import { next } from '../support/clients';

describe('Long work, on a client in memory:', () => {
  let clock: ReturnType<typeof install>;
  let client: MemoryClient;
  beforeEach(() => {
    clock = install({ toFake: ['setTimeout', 'clearTimeout', 'Date', 'performance'] });
    client = memoryClient();
  });
  afterEach(() => client.close({ graceMs: 0 }).finally(() => clock.uninstall()));

  /** Lets time pass with no timer firing, as in a blocked event loop. */
  const block = (ms: number) => void clock.setSystemTime(Date.now() + ms);
  function compute(hold: Hold, seconds: number): void {
    for (let second = 0; second < seconds; second++) {
      block(1000);
      hold.progress();
    }
  }

  it('a computation that reports progress keeps its lock, and is renewed afterwards', async () => {
    const lock = new Lock(client, 'job');
    await lock.withLock(async (hold) => {
      compute(hold, 1000);
      expect(hold.remainingMs).to.be.within(8000, 9000);
      await clock.tickAsync(60_000);
      expect(await lock.tryAcquire()).to.equal(null);
    });
  });

  it('one that reports none loses it', async () => {
    const error = await rejection(new Lock(client, 'job').withLock(() => block(15_000)));
    expect(error).to.include({ reason: 'expired' });
    expect(error.message).to.include('hold.blockFor()');
  });

  it('a hold without a gate lasts five minutes beside it, and its own for as long as it reports', async () => {
    const idle = await new Lock(client, 'idle', { stallTimeoutMs: Infinity }).acquire();
    const hold = await new Lock(client, 'job', { stallTimeoutMs: Infinity }).acquire();
    compute(hold, 299);
    expect(idle.held).to.equal(true);
    compute(hold, 10);
    expect(idle.signal.reason).to.include({ reason: 'stalled' });
    expect(hold.held).to.equal(true);
  });

  describe('blockFor', () => {
    let hold: Hold;
    beforeEach(async () => void (hold = await new Lock(client, 'job').acquire()));

    it("returns the step's value, however far beyond the stall timeout it is allowed", () => {
      expect(hold.blockFor(() => (block(599_000), 7), { timeoutMs: 600_000 })).to.equal(7);
      expect(hold.held).to.equal(true);
    });

    it('throws the loss after a step that took too long, and then runs no other', () => {
      const overrun = () => hold.blockFor(() => block(61_000), { timeoutMs: 60_000 });
      expect(overrun).to.throw(LockLostError, 'no progress');
      const after = () => hold.blockFor(() => expect.fail('It ran'), { timeoutMs: 1000 });
      expect(after).to.throw(LockLostError);
    });

    it("passes on the step's error, and puts the stall timeout back", async () => {
      const step = () => JSON.parse('{');
      expect(() => hold.blockFor(step, { timeoutMs: 1000 })).to.throw(SyntaxError);
      await clock.tickAsync(5000);
      expect(hold.held).to.equal(true);
    });

    it('refuses an async function, a promise and a missing timeoutMs', () => {
      for (const step of [async () => 1, Promise.resolve()]) {
        expect(() => hold.blockFor(step as any, { timeoutMs: 1 })).to.throw(TypeError, 'waitFor');
      }
      expect(() => hold.blockFor(() => 1, {} as any)).to.throw('timeoutMs');
    });
  });

  describe('a stalled error', () => {
    it('says when the last progress was, and blames no waiter that is not there', async () => {
      const hold = await new Lock(client, 'quiet', { stallTimeoutMs: 2000 }).acquire();
      block(500);
      hold.progress();
      block(3000);
      expect(hold.signal.reason.message).to.match(/Its last progress was 3\.0 s ago\.$/);
    });

    it('names a caller of another client in this process that waits for the name', async () => {
      await using other = memoryClient();
      const blocked = new Lock(other, 'job');
      await blocked.acquire();
      blocked.acquire().catch(() => undefined);
      await next(blocked, 'queued');
      const hold = await new Lock(client, 'job', { stallTimeoutMs: 2000 }).acquire();
      block(2000);
      expect(hold.signal.reason.message)
        .to.include('none since the grant, 2.0 s ago')
        .and.include('same process is waiting for "job"');
    });
  });

  describe('inspect', () => {
    const progressOf = async (name: string) => (await client.inspect(name)).holders[0]!.progressAt;

    it('tells slow work from stuck work', async () => {
      const names = ['slow', 'stuck', 'silent'];
      const [slow, stuck] = await Promise.all(
        names.map((name) => new Lock(client, name).acquire()),
      );
      const startedAt = Date.now();
      stuck!.progress();
      for (let second = 0; second < 60; second++) {
        await clock.tickAsync(1000);
        slow!.progress();
      }
      expect(Number(await progressOf('slow'))).to.be.within(Date.now() - 10_000, Date.now());
      expect(Number(await progressOf('stuck'))).to.be.closeTo(startedAt, 5);
      expect(await progressOf('silent')).to.equal(undefined);
    });

    it("does not show a hold's progress for the next hold of its key", async () => {
      const lock = new Lock(client, 'job');
      await new Lock(client, 'other').acquire();
      await lock.withLock(({ progress }) => (progress(), clock.tickAsync(4000)));
      await lock.withLock(async () => expect(await progressOf('job')).to.equal(undefined));
    });

    it('costs short holds no write', async () => {
      const lock = new Lock(client, 'job');
      const tokens: number[] = [];
      for (let round = 0; round < 40; round++) {
        await lock.withLock(({ progress, token }) => {
          tokens.push(token);
          progress();
          return clock.tickAsync(500);
        });
      }
      expect(tokens.at(-1)! - tokens[0]!).to.equal(2 * 39);
    });

    it('counts the callers that wait in memory, until they have gone', async () => {
      const lock = new Lock(client, 'job');
      await lock.acquire();
      const giveUp = new AbortController();
      for (let caller = 0; caller < 21; caller++) {
        lock.acquire({ signal: caller < 16 ? undefined : giveUp.signal }).catch(() => undefined);
      }
      await clock.tickAsync(10_000);
      const { waiters, waitingInMemory } = await client.inspect('job');
      expect([waiters.length, waitingInMemory]).to.eql([16, 5]);
      giveUp.abort();
      await clock.tickAsync(10_000);
      expect(await client.inspect('job')).not.to.have.property('waitingInMemory');
    });
  });
});
