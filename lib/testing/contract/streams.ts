import assert from 'node:assert/strict';
import { PassThrough, Readable } from 'node:stream';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { setFlagsFromString } from 'node:v8';
import { runInNewContext } from 'node:vm';
import { FencedWriter } from '../../fencing/writer';
import type { Streaming } from './harness';
import { assertFenced, type Checks, DONE, eventually, inTime, outcomeOf } from './scene';
import type { Scene } from './scene';

const MIB = 1024 * 1024;
/** Long enough that an object store has begun an upload in parts. */
const PARTIAL_MIB = 20;

/** Distinct buffers of 1 MiB, each filled with a letter. */
async function* mebibytes(count: number, atEnd?: () => unknown): AsyncGenerator<Uint8Array> {
  for (let index = 0; index < count; index++) yield Buffer.alloc(MIB, 97 + (index % 26));
  await atEnd?.();
}

/** The memory that survives a collection, so that the figure does not depend on when one ran. */
async function liveBytes(): Promise<number> {
  setFlagsFromString('--expose-gc');
  const collect = runInNewContext('gc') as () => void;
  collect();
  await nextTurn();
  collect();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

export function streamChecks<Input>(streaming: Streaming<Input>): Checks<Input> {
  async function send(
    { harness, place }: Scene<Input>,
    stream: AsyncIterable<Uint8Array>,
    { signal = new AbortController().signal, progress = (): unknown => undefined } = {},
  ): Promise<unknown> {
    const call = { signal, progress };
    const write = await harness.target(place).open({ names: [place], token: 5 }, call);
    return write(streaming.input(stream), call);
  }

  async function assertUntouched(scene: Scene<Input>): Promise<void> {
    await scene.assertHolds('before');
    const tidy = async () => (await streaming.leftovers(scene.place)).length === 0;
    await eventually('the write has cleaned up', tidy);
  }

  return {
    async 'stores a stream in order, and reports progress for each chunk'(scene) {
      let reports = 0;
      await send(scene, mebibytes(PARTIAL_MIB), { progress: () => reports++ });
      assert(reports >= PARTIAL_MIB, `${PARTIAL_MIB} chunks made ${reports} reports.`);
      let expected = '';
      for await (const chunk of mebibytes(PARTIAL_MIB)) expected += chunk.toString();
      assert((await scene.read()) === expected, 'The stored value differs from the stream.');
    },

    async 'stores an empty stream'(scene) {
      await scene.write(5, 'before');
      await send(scene, mebibytes(0));
      await scene.assertHolds('');
    },

    async 'stores a stream that flows, or has been read from, whole or not at all'(scene) {
      const { harness, place } = scene;
      const writer = await FencedWriter.open({ name: place, token: 5 }, harness.target(place));
      const hello = () => Readable.from(['hel', 'lo'].map((text) => Buffer.from(text)));
      const flowing = () => hello().on('data', () => undefined);
      const started = () => {
        const stream = new PassThrough().end('hello');
        stream.read(3);
        return stream;
      };
      for (const make of [flowing, started]) {
        await writer.write(harness.input(place, 'before'));
        const outcome = await outcomeOf(writer.write(streaming.input(make())));
        await scene.assertHolds(outcome === DONE ? 'hello' : 'before');
      }
    },

    async 'stores a long stream without keeping it in memory'(scene) {
      const count = Math.ceil((streaming.bytes ?? 128 * MIB) / MIB);
      const before = await liveBytes();
      let kept = NaN;
      const stream = mebibytes(count, async () => (kept = (await liveBytes()) - before));
      await send(scene, stream);
      assert(kept < Math.min(count / 2, 128) * MIB, `${kept} bytes of the stream were in memory.`);
      assert.equal(await streaming.size(scene.place), count * MIB);
    },

    async 'stops a quiet stream when the hold is lost, closes it and cleans up'(scene) {
      await scene.write(5, 'before');
      const loss = new AbortController();
      const chunks = mebibytes(PARTIAL_MIB);
      const stream = new Readable({
        read() {
          void chunks.next().then((next) => {
            if (next.done) loss.abort(new Error('The hold was lost.'));
            else this.push(next.value);
          });
        },
      });
      const sending = send(scene, stream, { signal: loss.signal });
      assert.equal(await inTime('the write has stopped', outcomeOf(sending)), loss.signal.reason);
      await eventually('the stream is closed', () => stream.destroyed);
      await assertUntouched(scene);
    },

    async 'keeps the old value and cleans up when the stream fails'(scene) {
      await scene.write(5, 'before');
      const error = new Error('The source failed.');
      const stream = mebibytes(PARTIAL_MIB, () => Promise.reject(error));
      assert.equal(await outcomeOf(send(scene, stream)), error);
      await assertUntouched(scene);
    },

    async 'refuses a stream that is overtaken on its way, and cleans up'(scene) {
      await scene.write(5, 'before');
      const stream = mebibytes(PARTIAL_MIB, () => scene.open(7));
      assertFenced(await outcomeOf(send(scene, stream)), 5, 7);
      await assertUntouched(scene);
    },
  };
}
