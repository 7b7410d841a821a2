import { finished, PassThrough, Readable } from 'node:stream';
import { ReadableStream } from 'node:stream/web';
import { WriteMisuseError } from './errors';

const ONE_CHUNK = { objectMode: true, highWaterMark: 1 };
const ignore = () => undefined;

/** The sources that can be read only once, and that a write has been given. */
const spent = new WeakSet<object>();

export function isStream(input: unknown): input is AsyncIterable<unknown> {
  return typeof input === 'object' && input !== null && Symbol.asyncIterator in input;
}

/** By its shape, since packages such as readable-stream and minipass have classes of their own. */
function isNodeStream(input: unknown): input is Readable {
  const { pipe, on } = (input ?? {}) as Partial<Readable>;
  return typeof pipe === 'function' && typeof on === 'function';
}

/** A stream that fails before it is read would crash the process. Reading it throws that error. */
export function muteErrors(input: unknown): void {
  if (isNodeStream(input)) input.on('error', ignore);
}

/** Frees the file or the connection behind `input`, if it is a stream that has not ended. */
export function closeUnread(input: unknown): void {
  if (input instanceof TakenStream) void input.return();
  else if (input instanceof ReadableStream) input.cancel().catch(ignore);
  else if (isNodeStream(input) && !input.readableEnded) (input as Partial<Readable>).destroy?.();
}

function alreadyRead(): WriteMisuseError {
  return new WriteMisuseError(
    'The stream has been read from already, so part of it would be missing, and nothing was ' +
      'written. Make a new stream for each write, and call write() before anything reads it.',
  );
}

/** Whether a Node.js stream keeps track of having been read, as those of some packages do not. */
const tracksReads = (stream: Readable) => 'readableDidRead' in (stream as object);

function mayHaveLostData(source: AsyncIterable<unknown>): boolean {
  if (spent.has(source)) return true;
  if (source instanceof ReadableStream) {
    return source.locked || Readable.isDisturbed(source as unknown as Readable);
  }
  if (!isNodeStream(source)) return false;
  if (source.listenerCount('readable') > 0) return true;
  if (tracksReads(source)) return source.readableDidRead;
  return source.listenerCount('data') > 0 || typeof source.readableFlowing === 'boolean';
}

/** A pipe is given every chunk, whoever else resumes the stream or listens to it. */
function piped(source: Readable): Readable {
  const copy = new PassThrough(ONE_CHUNK);
  finished(source, { writable: false }, (error) => error && copy.destroy(error));
  source.pipe(copy);
  return copy;
}

/** The chunks of a source, from the moment at which it was taken. */
class TakenStream implements AsyncIterableIterator<unknown> {
  readonly #source: AsyncIterable<unknown>;
  /** What is read in place of the source, or else the source itself. */
  readonly #reader: AsyncIterable<unknown>;
  readonly #chunks: AsyncIterator<unknown>;
  #first: Promise<IteratorResult<unknown>> | undefined;

  constructor(source: AsyncIterable<unknown>) {
    this.#source = this.#reader = source;
    // A web stream that its own iterator has locked cannot be cancelled while a read is pending.
    if (source instanceof ReadableStream) this.#reader = Readable.fromWeb(source, ONE_CHUNK);
    else if (isNodeStream(source)) this.#reader = piped(source);
    muteErrors(this.#reader);
    this.#chunks = this.#reader[Symbol.asyncIterator]();
    if (this.#reader !== source || (this.#chunks as object) === source) spent.add(source);

    // Starts a generator now, so that it too gets hold of any stream that it reads from.
    this.#first = Promise.resolve(this.#chunks.next()).then((first) => {
      // Such a stream looks the same whether it is empty or has been read to its end.
      if (first.done && isNodeStream(source) && !tracksReads(source)) throw alreadyRead();
      return first;
    });
    this.#first.catch(ignore);
  }

  next(): Promise<IteratorResult<unknown>> {
    const next = this.#first ?? this.#chunks.next();
    this.#first = undefined;
    return next;
  }

  /** Closes the source at once, even while a read is pending. */
  return(): Promise<IteratorResult<unknown>> {
    // An iterator's return() queues behind a pending next(), so it cannot be awaited.
    Promise.resolve(this.#chunks.return?.()).catch(ignore);
    for (const stream of [this.#reader, this.#source]) {
      if (isNodeStream(stream)) closeUnread(stream);
    }
    return Promise.resolve({ done: true, value: undefined });
  }

  [Symbol.asyncIterator](): this {
    return this;
  }
}

/**
 * Takes `source` over, so that none of it is lost however late its chunks are asked for. Refuses one
 * that has been read from, and leaves that to its reader.
 */
export function takeStream(source: AsyncIterable<unknown>): AsyncIterableIterator<unknown> {
  if (source instanceof TakenStream) return source;
  if (mayHaveLostData(source)) throw alreadyRead();
  return new TakenStream(source);
}
