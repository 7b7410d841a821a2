import { expect } from 'chai';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { PassThrough, Readable, Stream } from 'node:stream';
import { buffer, text } from 'node:stream/consumers';
import { setImmediate as nextTurn } from 'node:timers/promises';
import { chunksOf, type Content } from '../../lib/fencing/content';
import type { Call } from '../../lib/fencing/target';
import { FencedWriter } from '../../lib/fencing/writer';
import { rejection } from '../support';

describe('a stream that is given to a writer', () => {
  let stored: string;
  /** The target reads nothing until this has resolved. */
  let busy: Promise<unknown>;
  let writer: FencedWriter<Content>;

  beforeEach(async () => {
    [stored, busy] = ['before', nextTurn()];
    writer = await FencedWriter.open(
      { name: 'job', token: 5 },
      {
        takesStreams: true,
        open: async () => async (content: Content, call: Call) => {
          await busy;
          stored = `${await buffer(chunksOf(content, call))}`;
        },
      },
    );
  });

  /** The output of a process, which Node.js drains at its exit unless it is being read. */
  function echo(): Readable {
    const child = spawn('echo', ['hello']);
    busy = once(child, 'exit').then(() => nextTurn());
    return child.stdout;
  }

  /** As in packages with stream classes of their own, it does not say whether it has been read. */
  function foreign(source: Readable): Content {
    const stream = Object.assign(new Stream(), { readable: true, [Symbol.asyncIterator]() {} });
    source.on('data', (chunk) => stream.emit('data', chunk)).on('end', () => stream.emit('end'));
    return stream as never;
  }

  const WHOLE: Record<string, () => Content> = {
    'the output of a process that exits first': echo,
    'a generator over such output': async function* () {
      yield* echo();
    },
    'a stream with a data listener': () => Readable.from(['hel', 'lo\n']).on('data', () => {}),
    'a stream that has been resumed': () => Readable.from(['hel', 'lo\n']).resume(),
    'a stream that has been paused': () => Readable.from(['hel', 'lo\n']).pause(),
    'a stream of another class': () => foreign(Readable.from(['hel', 'lo\n'])),
  };
  for (const [what, make] of Object.entries(WHOLE)) {
    it(`is stored whole where it is ${what}`, async () => {
      await writer.write(make());
      expect(stored).to.equal('hello\n');
    });
  }

  it('is stored whole where it is an iterable that drops what comes before its iterator', async () => {
    await writer.write(createInterface(Readable.from(['a\nb\n'])));
    expect(stored).to.equal('ab');
  });

  it('is stored whole beside a pipe, and beside a reader that starts later', async () => {
    const source = Readable.from(['a', 'b', 'c']);
    const others = [text(source.pipe(new PassThrough()))];
    const written = writer.write(source);
    others.push(text(source));
    await written;
    expect([stored, ...(await Promise.all(others))]).to.eql(['abc', 'abc', 'abc']);
  });

  it('keeps a character whose halves are in two chunks', async () => {
    await writer.write(Readable.from('a🔒b'.split('')));
    expect(stored).to.equal('a🔒b');
  });

  const READ: Record<string, () => Promise<Content>> = {
    async 'read in part'() {
      const source = new PassThrough().end('hello');
      source.read(2);
      return source;
    },
    async 'drained at the exit of its process'() {
      const output = echo();
      await once(output, 'end');
      return output;
    },
    async 'a web stream that has been read in part'() {
      const source = new Blob(['hello']).stream();
      const reader = source.getReader();
      await reader.read();
      reader.releaseLock();
      return source;
    },
    async 'a web stream that has been cancelled'() {
      const source = new Blob(['hello']).stream();
      await source.cancel();
      return source;
    },
    async 'a generator that an earlier write has used'() {
      const source = (async function* () {
        yield 'before';
      })();
      await writer.write(source);
      return source;
    },
    'of another class, and ends with no data': async () => foreign(Readable.from([])),
  };
  for (const [what, make] of Object.entries(READ)) {
    it(`is refused where it is ${what}`, async () => {
      expect(await rejection(writer.write(await make()))).to.include({ code: 'WRITE_MISUSE' });
      expect(stored).to.equal('before');
    });
  }

  it('is refused by a second write, and stored by the first', async () => {
    const source = Readable.from(['hel', 'lo']);
    await Promise.all([writer.write(source), rejection(writer.write(source))]);
    expect(stored).to.equal('hello');
  });

  it('fails where it is destroyed before its end', async () => {
    const source = new PassThrough().end('hello').destroy();
    expect(await rejection(writer.write(source))).to.include({
      code: 'ERR_STREAM_PREMATURE_CLOSE',
    });
    expect(stored).to.equal('before');
  });

  it('is closed where its write is ended before it starts', async () => {
    const source = new PassThrough();
    await rejection(writer.write(source, { signal: AbortSignal.abort() }));
    expect(source.destroyed).to.equal(true);
  });
});
