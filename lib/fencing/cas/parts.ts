import { chunksOf, type Content } from '../content';
import type { Call } from '../target';

/** S3 takes parts of 5 MiB or more, and Google multiples of 256 KiB. */
export const PART_BYTES = 8 * 1024 * 1024;

export interface UploadPart {
  /** Valid until the next part is asked for: one buffer serves them all, which keeps memory flat. */
  readonly bytes: Buffer;
  readonly last: boolean;
}

/** The content in one or more parts, each but the last of `PART_BYTES`. */
export async function* partsOf(
  content: Content,
  call: Call,
  maxParts: number,
): AsyncGenerator<UploadPart, void> {
  let buffer = Buffer.alloc(0);
  let length = 0;
  let count = 0;
  for await (let chunk of chunksOf(content, call)) {
    while (chunk.length > 0) {
      if (length === PART_BYTES) {
        if (++count === maxParts) {
          throw new RangeError(`The content must be at most ${maxParts * PART_BYTES} bytes.`);
        }
        yield { bytes: buffer, last: false };
        length = 0;
      }
      const end = Math.min(length + chunk.length, PART_BYTES);
      if (end > buffer.length) {
        buffer = Buffer.concat([buffer], Math.min(Math.max(end, 4 * length), PART_BYTES));
      }
      buffer.set(chunk.subarray(0, end - length), length);
      chunk = chunk.subarray(end - length);
      length = end;
    }
  }
  yield { bytes: buffer.subarray(0, length), last: true };
}
