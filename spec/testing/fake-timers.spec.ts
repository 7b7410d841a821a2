import { mock } from 'node:test';
import { install, timers, type FakeMethod } from '@sinonjs/fake-timers';
import { expect } from 'chai';
import { etcdTarget, FencedWriter, Lock, LockClosedError, LockHeldError } from '../../lib';
import { memoryClient, type MemoryClient } from '../../lib/testing';
import { next } from '../support/clients';
import { rejection } from '../support/wait';

const { setImmediate } = globalThis;
const turn = () => new Promise((resolve) => setImmediate(resolve));

const FAKES = {
  "@sinonjs/fake-timers (sinon's, Jest's and Vitest's), with everything faked"() {
    const clock = install({ toFake: Object.keys(timers) as FakeMethod[] });
    return { tick: (ms: number) => void clock.tick(ms), restore: () => clock.uninstall() };
  },
  "node:test's mock timers"() {
    mock.timers.enable();
    return { tick: (ms: number) => mock.timers.tick(ms), restore: () => mock.timers.reset() };
  },
};

interface Scene {
  client: MemoryClient;
  lock: Lock;
  /** Moves time without letting any promise settle. */
  tick(ms: number): void;
  /** Moves time a second at a time, and lets promises settle in between. */
  advance(ms: number): Promise<void>;
}

for (const [name, fake] of Object.entries(FAKES)) {
  // The client is older than the fakes, as one that is made by a module would be.
  const test = (title: string, body: (scene: Scene) => Promise<void>) =>
    it(title, async () => {
      const client = memoryClient();
      const { tick, restore } = fake();
      const advance = async (ms: number) => {
        for (let left = ms; left > 0; left -= 1000) {
          await turn();
          tick(Math.min(left, 1000));
        }
        await turn();
      };
      try {
        await body({ client, lock: new Lock(client, 'job'), tick, advance });
      } finally {
        restore();
      }
    });

  describe(`memoryClient under ${name}`, () => {
    test('grants, hands over, writes and closes while time stands still', async (scene) => {
      const { client, lock } = scene;
      const increment = () =>
        lock.withLock(async (hold) => {
          const writer = await FencedWriter.open(hold, etcdTarget(client));
          await writer.write([{ put: 'n', value: String(Number(client.get('n') ?? 0) + 1) }]);
        });
      await increment();
      await Promise.all(Array.from({ length: 1200 }, increment));
      await client.close();
      expect(client.get('n')).to.equal('1201');
    });

    test('hands over after lose() while time stands still', async ({ client, lock }) => {
      const first = await lock.acquire();
      client.lose('job', 'stalled');
      await using second = await lock.acquire();
      expect(second.token).to.be.above(first.token);
    });

    test('ends the holds that a test left while time stands still', async ({ client, lock }) => {
      const hold = await lock.acquire();
      const waiting = rejection(lock.acquire());
      await client[Symbol.asyncDispose]();
      expect(hold.signal.reason).to.include({ reason: 'closed' });
      expect(await waiting).to.be.instanceOf(LockClosedError);
    });

    test('times a wait out in fake time', async ({ lock, advance }) => {
      await using hold = await lock.acquire();
      let error;
      void rejection(lock.acquire({ timeoutMs: 5000 })).then((reason) => (error = reason));
      await next(lock, 'queued');
      await advance(4000);
      expect(error).to.equal(undefined);
      await advance(1000);
      expect(error).to.be.instanceOf(LockHeldError);
      expect(hold.held).to.equal(true);
    });

    test('keeps a hold while it makes progress, and then stalls it', async ({ lock, advance }) => {
      await using hold = await lock.acquire();
      const { signal } = hold;
      for (let step = 0; step < 3; step++) {
        hold.progress();
        await advance(299_000);
      }
      expect(signal.aborted).to.equal(false);
      await advance(2000);
      expect(signal.reason).to.include({ reason: 'stalled' });
    });

    test('takes a synchronous jump past the TTL for a pause', async ({ lock, tick }) => {
      const hold = await lock.acquire();
      tick(11_000);
      expect(hold.signal.reason).to.include({ reason: 'expired' });
      expect(await lock.withLock(({ token }) => token)).to.be.above(hold.token);
    });
  });
}
