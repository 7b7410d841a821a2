import { expect } from 'chai';
import { getEventListeners } from 'node:events';
import { PassThrough } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { untilAborted } from '../../lib/abort';
import { FencedError } from '../../lib/errors';
import { TargetTimeoutError } from '../../lib/fencing/errors';
import type { Call, Fence, Target } from '../../lib/fencing/target';
import { FencedWriter } from '../../lib/fencing/writer';
import { rejection } from '../support';
import { callbackTarget } from './callback-target';

const token = { name: 'job', token: 5 };

describe('FencedWriter, given a name and a token', () => {
  it('presents the names sorted and once each', async () => {
    const fences: Fence[] = [];
    const target: Target<void> = { open: async (fence) => (fences.push(fence), async () => {}) };
    await FencedWriter.open({ name: ['b', 'a', 'b'], token: 5 }, target);
    expect(fences).to.deep.equal([{ names: ['a', 'b'], token: 5 }]);
  });

  it("resolves to a callback's result, with its type", async () => {
    const writer = await FencedWriter.open(token, callbackTarget);
    const result: { aborted: boolean } = await writer.write(async (call) => ({
      aborted: call.signal.aborted,
    }));
    // @ts-expect-error The result is not `any`.
    const text: string = await writer.write(() => 7);
    expect([result, text]).to.deep.equal([{ aborted: false }, 7]);
  });

  it('sends writes one at a time and in order, past one that fails', async () => {
    const writer = await FencedWriter.open(token, callbackTarget);
    const log: string[] = [];
    const write = (id: string) =>
      writer.write(async () => {
        log.push(`${id} began`);
        await nextTurn();
        log.push(`${id} ended`);
        if (id === 'a') throw new Error('failed');
      });
    await Promise.all([rejection(write('a')), write('b')]);
    expect(log).to.deep.equal(['a began', 'a ended', 'b began', 'b ended']);
  });

  it('refuses a write inside its own callback, which would wait for ever', async () => {
    const writer = await FencedWriter.open(token, callbackTarget);
    const nested = writer.write(async () => {
      await nextTurn();
      await writer.write(() => 'inner');
    });
    expect((await rejection(nested)).message).to.include("callback's tx");
  });

  it("takes a write inside another writer's callback, or from work that a callback left", async () => {
    const writer = await FencedWriter.open(token, callbackTarget);
    const other = await FencedWriter.open(token, callbackTarget);
    expect(await writer.write(() => other.write(() => 'inner'))).to.equal('inner');
    let later: Promise<string> | undefined;
    await writer.write(() => void (later = nextTurn().then(() => writer.write(() => 'later'))));
    await writer.write(() => nextTurn().then(() => nextTurn()));
    expect(await later).to.equal('later');
  });

  it("refuses such a write by way of another writer's callback too", async () => {
    const writer = await FencedWriter.open(token, callbackTarget);
    const other = await FencedWriter.open(token, callbackTarget);
    const nested = writer.write(() => other.write(() => writer.write(() => 'inner')));
    expect((await rejection(nested)).message).to.include("callback's tx");
  });

  it("adds no more to the process's promises for many writes under way than for one", async () => {
    const burden = () => Object.getOwnPropertySymbols(Promise.resolve()).length;
    const burdenInside = async (writes: number): Promise<number> =>
      writes === 0
        ? burden()
        : (await FencedWriter.open(token, callbackTarget)).write(() => burdenInside(writes - 1));
    const before = burden();
    expect(await burdenInside(20)).to.equal(await burdenInside(1));
    expect(burden()).to.equal(before);
  });

  it('closes a Node or web stream that is refused unread', async () => {
    const target: Target<unknown> = {
      open: async () => () => Promise.reject(new FencedError(5, 7)),
    };
    const writer = await FencedWriter.open(token, target);
    const stream = new PassThrough();
    await rejection(writer.write(stream));
    expect(stream.destroyed).to.equal(true);
    let cancelled = false;
    await rejection(writer.write(new ReadableStream({ cancel: () => void (cancelled = true) })));
    expect(cancelled).to.equal(true);
  });

  describe('while the target does not open', () => {
    let calls: Call[];
    const silent: Target<void> = { open: (_fence, call) => new Promise(() => calls.push(call)) };
    beforeEach(() => (calls = []));

    it('gives up after timeoutMs, and tells the target', async () => {
      const error = await rejection(FencedWriter.open(token, silent, { timeoutMs: 10 }));
      expect(error.name).to.equal('TimeoutError');
      expect(error.message).to.include('10 ms');
      expect(calls[0]!.signal.reason).to.equal(error);
    });

    it("rejects with the signal's reason, and starts nothing once it has aborted", async () => {
      const stop = new AbortController();
      const open = () => rejection(FencedWriter.open(token, silent, { signal: stop.signal }));
      const opening = open();
      stop.abort('enough');
      expect([await opening, await open()]).to.deep.equal(['enough', 'enough']);
      expect(calls).to.have.length(1);
    });
  });

  describe('given limits for a write', () => {
    const hanging = ({ signal }: Call) => untilAborted(new Promise(() => {}), signal);

    it('ends it after timeoutMs or at the signal, and stays usable', async () => {
      const writer = await FencedWriter.open(token, callbackTarget);
      const error = await rejection(writer.write(hanging, { timeoutMs: 10 }));
      expect(error).to.be.instanceOf(TargetTimeoutError).and.include({ name: 'TimeoutError' });
      const stop = new AbortController();
      const aborting = (call: Call) => (stop.abort('enough'), hanging(call));
      expect(await rejection(writer.write(aborting, { signal: stop.signal }))).to.equal('enough');
      expect(await writer.write(() => 'next')).to.equal('next');
      expect(getEventListeners(stop.signal, 'abort')).to.deep.equal([]);
    });

    it('ends one that waits its turn, never sends it, and keeps the order of the rest', async () => {
      const writer = await FencedWriter.open(token, callbackTarget);
      const log: string[] = [];
      let finish!: () => void;
      const gate = new Promise<void>((resolve) => (finish = resolve));
      void writer.write(() => gate.then(() => log.push('first')));
      const queued = writer.write(() => log.push('second'), { timeoutMs: 10 });
      const last = writer.write(() => log.push('third'));
      expect(await rejection(queued)).to.include({ name: 'TimeoutError' });
      finish();
      await last;
      expect(log).to.deep.equal(['first', 'third']);
    });

    it('reports one that commits all the same as done', async () => {
      const writer = await FencedWriter.open(token, callbackTarget);
      const stop = new AbortController();
      const commit = () => (stop.abort(), nextTurn('committed'));
      expect(await writer.write(commit, { signal: stop.signal })).to.equal('committed');
    });

    it('calls one unknown that the target does not end', async () => {
      const writer = await FencedWriter.open(token, callbackTarget);
      const error = await rejection(writer.write(() => new Promise(() => {}), { timeoutMs: 10 }));
      expect(error).to.include({ code: 'WRITE_UNKNOWN' });
      expect(error.cause).to.include({ name: 'TimeoutError' });
    });

    it('refuses bad options, and sends nothing', async () => {
      const writer = await FencedWriter.open(token, callbackTarget);
      for (const options of [{ timeout: 1 }, { timeoutMs: 0 }, { signal: {} }, 5000, null]) {
        const error = await rejection(writer.write(() => expect.fail(), options as never));
        expect(error.message).to.match(/timeout|signal|options of write/);
      }
    });
  });

  it("lets go of open's signal once it is open", async () => {
    const stop = new AbortController();
    const writer = await FencedWriter.open(token, callbackTarget, { signal: stop.signal });
    expect(getEventListeners(stop.signal, 'abort')).to.deep.equal([]);
    stop.abort();
    expect(await writer.write((call) => call.signal.aborted)).to.equal(false);
  });

  const mistakes: [string, unknown[], ErrorConstructor][] = [
    ['hold', [null, callbackTarget], TypeError],
    ['hold', [Promise.resolve(token), callbackTarget], TypeError],
    ['name', [{ token: 5 }, callbackTarget], TypeError],
    ['token', [{ name: 'job', token: '5' }, callbackTarget], TypeError],
    ['token', [{ name: 'job', token: NaN }, callbackTarget], RangeError],
    ['target', [token, undefined], TypeError],
    ['timeoutMs', [token, callbackTarget, { timeoutMs: -1 }], RangeError],
    ['timeout', [token, callbackTarget, { timeout: 1 }], TypeError],
    ['signal', [token, callbackTarget, { signal: {} }], TypeError],
  ];
  it('names a bad argument', async () => {
    for (const [name, args, type] of mistakes) {
      const error = await rejection(Reflect.apply(FencedWriter.open, FencedWriter, args));
      expect(error).to.be.instanceOf(type).with.property('message').that.includes(name);
    }
  });
});
