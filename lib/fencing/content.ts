import { isUint8Array } from 'node:util/types';
import { untilAborted } from '../abort';
import { closeUnread, isStream, takeStream } from './streams';
import type { Call } from './target';

/** The new content of a target that is one value. Strings are written as UTF-8. */
export type Content = string | Uint8Array | AsyncIterable<string | Uint8Array>;

/** Longer chunks are cut, so that one large buffer also reports progress and can be stopped. */
const MAX_CHUNK_BYTES = 4 * 1024 * 1024;
const HIGH_SURROGATE = /[\ud800-\udbff]/;

function bytesOf(chunk: unknown): Uint8Array {
  if (typeof chunk === 'string') return Buffer.from(chunk);
  if (isUint8Array(chunk)) return chunk;
  throw new TypeError(
    'The content must be a string, a Uint8Array or a stream of them. Serialize other values first.',
  );
}

/** Stops at once on `signal`, even where the source has gone quiet, and then closes the source. */
async function* drain(source: AsyncIterable<unknown>, signal: AbortSignal): AsyncGenerator {
  const stream = takeStream(source);
  // Text may be cut between the two halves of a character, which cannot be encoded apart.
  let half = '';
  try {
    for (;;) {
      const next = await untilAborted(stream.next(), signal);
      if (next.done) break;
      if (typeof next.value === 'string') {
        const text = half + next.value;
        half = HIGH_SURROGATE.test(text.slice(-1)) ? text.slice(-1) : '';
        yield text.slice(0, text.length - half.length);
      } else {
        if (half) yield half;
        half = '';
        yield next.value;
      }
    }
    yield half;
  } finally {
    closeUnread(stream);
  }
}

/**
 * The content as non-empty chunks of bytes, read no faster than they are taken. Reports progress
 * for each, and throws the signal's reason once it aborts.
 */
export async function* chunksOf(content: Content, call: Call): AsyncGenerator<Uint8Array, void> {
  for await (const piece of isStream(content) ? drain(content, call.signal) : [content]) {
    const bytes = bytesOf(piece);
    for (let start = 0; start < bytes.length; start += MAX_CHUNK_BYTES) {
      call.signal.throwIfAborted();
      yield bytes.subarray(start, start + MAX_CHUNK_BYTES);
      call.progress();
    }
  }
  call.signal.throwIfAborted();
}
