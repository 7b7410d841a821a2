import { getEventListeners, once } from 'node:events';
import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import { install } from '@sinonjs/fake-timers';
import { expect } from 'chai';
import { LockClosedError, LockLostError, PartitionMovedError, Partitions } from '../../lib';
import { FencedWriter, type Target } from '../../lib';
import { MAX_PARTITIONS } from '../../lib/partitions/layout';
import { MAX_WORKERS } from '../../lib/partitions/membership';
import { memoryClient, type MemoryClient } from '../../lib/testing';
import { rejection, until } from '../support';
import { aborted } from '../support/clients';
import { idle, useTeam } from './team';

describe('Partitions, on memoryClient()', () => {
  let client: MemoryClient;
  beforeEach(() => void (client = memoryClient()));
  afterEach(() => client.close({ graceMs: 0 }));
  const team = useTeam();
  const failure = new Error('the callback failed');

  async function withFakeTimers(test: (tick: (ms: number) => Promise<unknown>) => Promise<void>) {
    const clock = install({
      toFake: ['setTimeout', 'clearTimeout', 'performance', 'Date', 'hrtime'],
      shouldClearNativeTimers: true, // An earlier test's watch may linger for a moment.
    });
    client = memoryClient();
    try {
      await test((ms) => clock.tickAsync(ms));
      const closed = client.close({ graceMs: 0 });
      await clock.runAllAsync();
      await closed;
    } finally {
      clock.uninstall();
    }
  }

  it('gives the callback each name, with its type', async () => {
    const seen: ('eu' | 'us')[] = [];
    const regions = new Partitions(client, 'regions', { names: ['us', 'eu'] });
    const run = regions.run((hold, region) => (seen.push(region), idle(hold)));
    await until(() => seen.length === 2);
    await client.close();
    await run;
    expect(seen).to.have.members(['eu', 'us']);
  });

  for (const [ending, error] of [
    ['throws', failure],
    ['returns early', undefined],
  ] as const) {
    it(`reports a callback that ${ending}, and starts it again ever more slowly`, () =>
      withFakeTimers(async (tick) => {
        team().join('a', client, { count: 3 }, (hold, partition) => {
          if (partition !== 1) return idle(hold);
          if (error) throw error;
        });
        await tick(120_000);
        const { exits, terms } = team();
        expect(exits.length).to.be.within(11, 15);
        for (const [index, { restartInMs, ...exit }] of exits.entries()) {
          const ceiling = Math.min(100 * 2 ** index, 30_000);
          expect(exit).to.eql({ partition: 1, error });
          expect(restartInMs).to.be.within(ceiling / 2, ceiling);
        }
        expect(terms).to.have.length(exits.length + 2);
        expect(
          team()
            .owners()
            .map(({ partition }) => partition),
        ).to.eql([0, 2]);
      }));
  }

  it('starts from the shortest backoff again after a long run', () =>
    withFakeTimers(async (tick) => {
      team().join('a', client, { count: 1 }, async (hold) => {
        if (team().terms.length === 6) await new Promise((resolve) => setTimeout(resolve, 30_000));
        if (team().terms.length > 6) await idle(hold);
      });
      await tick(40_000);
      const [fifth, sixth] = team()
        .exits.slice(4)
        .map(({ restartInMs }) => restartInMs);
      expect([fifth! >= 800, sixth! <= 100]).to.eql([true, true]);
    }));

  it('takes a partition from a callback that ignores the signal, after five minutes', () =>
    withFakeTimers(async (tick) => {
      team().join('a', client, { count: 2 }, () => new Promise(() => undefined));
      await tick(1000);
      team().join('b', client, { count: 2 });
      await tick(299_000);
      const { hold } = team().terms[1]!;
      expect(hold.signal.reason).to.be.instanceOf(PartitionMovedError);
      expect([hold.held, team().owners('b').length]).to.eql([true, 0]);
      await tick(2000);
      expect([hold.held, team().owners('b').length]).to.eql([false, 1]);
      await tick(10_000);
      expect(inspect(team().exits)).to.include('raise graceMs');
    }));

  it('leaves after graceMs, where a callback ignores the signal', async () => {
    const options = { count: 1, graceMs: 10, ttlMs: 1000 };
    const a = team().join('a', client, options, () => new Promise(() => undefined));
    await team().settled(1, 'a');
    await a.leave();
    expect(team().exits[0]!.error).to.be.instanceOf(LockLostError);
    expect((await client.inspect('orders/0')).holders).to.eql([]);
  });

  it('reports a failure to save the place, but not the abort itself', async () => {
    const a = team().join('a', client, { count: 3 }, async (hold, partition) => {
      if (partition === 0) await sleep(60_000, undefined, { signal: hold.signal });
      await idle(hold);
      throw partition === 1 ? hold.signal.reason : failure;
    });
    await team().settled(3, 'a');
    await a.leave();
    expect(team().exits).to.eql([{ partition: 2, error: failure, restartInMs: undefined }]);
  });

  it('takes a partition again where it comes back during its hand-over', async () => {
    let finish!: () => void;
    const saving = new Promise<void>((resolve) => (finish = resolve));
    team().join('a', client, { count: 2 }, (hold) => idle(hold).then(() => saving));
    await team().settled(2, 'a');
    const b = team().join('b', client, { count: 2 });
    await until(() => team().owners('a').length === 1);
    await b.leave();
    await sleep(50);
    finish();
    await team().settled(2, 'a');
    expect([team().terms.length, team().exits]).to.eql([3, []]);
  });

  it('starts a callback again after a loss, and after it has released its own hold', async () => {
    team().join('a', client, { count: 2 });
    await team().settled(2, 'a');
    const { started, stopped } = await team().during(async () => {
      client.lose('orders/0', 'expired');
      await team().terms[1]!.hold.release();
      await until(() => team().terms.length === 4);
    });
    expect([started.length, stopped.length]).to.eql([2, 2]);
    expect(team().exits.map(({ error }) => (error as LockLostError)?.reason)).to.have.members([
      'expired',
      undefined,
    ]);
  });

  it('ends stalled work only where stallTimeoutMs is given', () =>
    withFakeTimers(async (tick) => {
      team().join('a', client, { names: ['patient'] });
      team().join('b', client, { names: ['strict'], stallTimeoutMs: 500_000 });
      await tick(600_000);
      expect(
        team().exits.map(({ partition, error }) => [partition, (error as LockLostError).reason]),
      ).to.eql([['strict', 'stalled']]);
    }));

  it('ends a call to a silent target, although the partition may be idle', () =>
    withFakeTimers(async (tick) => {
      const silent: Target<string> = {
        open: (_, { signal }) => aborted(signal).then((reason) => Promise.reject(reason)),
      };
      team().join('a', client, { count: 1 }, (hold) => FencedWriter.open(hold, silent));
      await tick(290_000);
      expect(team().exits).to.eql([]);
      await tick(20_000);
      expect(team().exits).to.have.length(1);
    }));

  it('warns of a failing callback where no one listens', async () => {
    const warned = once(process, 'warning');
    const run = new Partitions(client, 'orders', { count: 1 }).run(() => Promise.reject(failure));
    const [warning] = await warned;
    expect(warning).to.include({ name: 'PartitionWarning' });
    expect(warning.detail).to.include(failure.message);
    await Promise.all([client.close(), run]);
  });

  it('resolves on a signal that has aborted, keeps no listener, and rejects on a closed client', async () => {
    const partitions = new Partitions(client, 'orders', { count: 1 });
    await partitions.run(() => expect.fail(), { signal: AbortSignal.abort() });
    const { signal } = new AbortController();
    await partitions.run((hold) => (void client.close(), idle(hold)), { signal });
    expect(getEventListeners(signal, 'abort')).to.eql([]);
    expect(await rejection(partitions.run(idle))).to.be.instanceOf(LockClosedError);
  });

  it(`takes ${MAX_WORKERS} workers, and refuses one more`, async () => {
    const names = Array.from({ length: MAX_WORKERS }, (_, index) => `worker-${index}`);
    for (const name of names) team().join(name, client, { count: 16 });
    await until(
      async () => (await client.inspect('orders:workers:16')).holders.length === MAX_WORKERS,
    );
    const error = await rejection(team().join('extra', client, { count: 16 }).run);
    expect(error)
      .to.be.instanceOf(RangeError)
      .with.property('message')
      .that.includes('256 workers');
    await team().settled(16, ...names);
  });

  it('refuses bad arguments, naming the cause', async () => {
    const many = Array.from({ length: MAX_PARTITIONS + 1 }, (_, index) => String(index));
    const cases: [unknown, string][] = [
      [undefined, 'must be an object'],
      [{}, 'either count or names'],
      [{ count: 1, names: ['a'] }, 'either count or names'],
      [{ count: '64' }, 'count must be a number'],
      ...[0, 1.5, 4097].map((count): [unknown, string] => [{ count }, 'from 1 to 4096']),
      [{ names: 'eu' }, 'names must be an array'],
      [{ names: [] }, 'from 1 to 4096'],
      [{ names: many }, 'from 1 to 4096'],
      [{ names: [1] }, 'must be a string'],
      [{ names: ['x'.repeat(257)] }, 'at most 256 bytes'],
      [{ count: 1, graceMs: -1 }, 'graceMs must be'],
      [{ count: 1, ttl: 1 }, 'no option "ttl"'],
    ];
    for (const [options, message] of cases) {
      expect(() => new Partitions(client, 'orders', options as never)).to.throw(message);
    }
    expect(() => new Partitions(client, '', { count: 1 })).to.throw('name must not be empty');
    const partitions = new Partitions(client, 'orders', { count: 1 });
    expect(() => partitions.on('exit' as never, idle as never)).to.throw('exited');
    expect((await rejection(partitions.run(1 as never))).message).to.include('must be a function');
    expect((await rejection(partitions.run(idle, { timeoutMs: 1 } as never))).message).to.include(
      'no option',
    );
  });
});
