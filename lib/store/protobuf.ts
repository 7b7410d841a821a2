// As much of the Protocol Buffers wire format as etcd's transactions use.

/** The tag of a field that holds a number or an enum. */
export const number = (field: number) => field << 3;
/** The tag of a field that holds text, bytes or a message. */
export const bytes = (field: number) => (field << 3) | 2;

/** Room for a tag and a number, whatever their size. */
const FIELD_BYTES = 16;

export function encodeInt64(decimal: string): Uint8Array {
  const groups: number[] = [];
  let rest = BigInt.asUintN(64, BigInt(decimal));
  for (; rest > 0x7fn; rest >>= 7n) groups.push(Number(rest & 0x7fn) | 0x80);
  return Uint8Array.of(...groups, Number(rest));
}

/** Holds all but the largest messages while they are written. */
const scratch = Buffer.allocUnsafe(64 * 1024);

/** Writes the fields of one message. It must be finished before the next is begun. */
export class Writer {
  #buffer = scratch;
  #at = 0;

  /** `value` must be a safe integer that is not negative. */
  number(tag: number, value: number): void {
    this.#reserve(0);
    this.#varint(tag);
    this.#varint(value);
  }

  /** `value` is what {@link encodeInt64} gave. */
  int64(tag: number, value: Uint8Array): void {
    this.#reserve(0);
    this.#varint(tag);
    this.#append(value);
  }

  bytes(tag: number, value: string | Uint8Array): void {
    const start = this.begin(tag);
    this.#reserve(typeof value === 'string' ? 3 * value.length : value.length);
    if (typeof value === 'string') this.#at += this.#buffer.write(value, this.#at);
    else this.#append(value);
    this.end(start);
  }

  /** Starts a field that holds a message, with room for a length below 128. `end` takes the result. */
  begin(tag: number): number {
    this.#reserve(0);
    this.#varint(tag);
    return ++this.#at;
  }

  end(start: number): void {
    const length = this.#at - start;
    let shift = 0;
    for (let rest = length >> 7; rest > 0; rest >>= 7) shift++;
    if (shift > 0) {
      this.#reserve(0);
      this.#buffer.copyWithin(start + shift, start, this.#at);
    }
    this.#at = start - 1;
    this.#varint(length);
    this.#at += length;
  }

  finish(): Buffer {
    return Buffer.from(this.#buffer.subarray(0, this.#at));
  }

  #varint(value: number): void {
    for (; value > 0x7f; value = Math.floor(value / 0x80)) {
      this.#buffer[this.#at++] = (value & 0x7f) | 0x80;
    }
    this.#buffer[this.#at++] = value;
  }

  #append(value: Uint8Array): void {
    this.#buffer.set(value, this.#at);
    this.#at += value.length;
  }

  #reserve(size: number): void {
    const needed = this.#at + size + FIELD_BYTES;
    if (needed <= this.#buffer.length) return;
    const larger = Buffer.allocUnsafe(Math.max(needed, 2 * this.#buffer.length));
    larger.set(this.#buffer);
    this.#buffer = larger;
  }
}

/** Reads a message field by field: a tag, and then its value by the method that suits it. */
export class Reader {
  readonly #buffer: Buffer;
  at = 0;

  constructor(buffer: Buffer) {
    this.#buffer = buffer;
  }

  /** A tag, or a number that is a safe integer and not negative. */
  number(): number {
    for (let value = 0, scale = 1; ; scale *= 0x80) {
      const group = this.#byte();
      value += (group & 0x7f) * scale;
      if (group < 0x80) return value;
    }
  }

  /** In decimal. */
  int64(): string {
    for (let value = 0n, shift = 0n; ; shift += 7n) {
      const group = this.#byte();
      value |= BigInt(group & 0x7f) << shift;
      if (group < 0x80) return String(BigInt.asIntN(64, value));
    }
  }

  text(): string {
    const end = this.enter();
    return this.#buffer.toString('utf8', this.at, (this.at = end));
  }

  /** Steps into a message, and returns where it ends. */
  enter(): number {
    return this.number() + this.at;
  }

  skip(tag: number): void {
    const type = tag & 7;
    if (type === 0) this.number();
    else if (type === 2) this.at = this.enter();
    else this.at += type === 1 ? 8 : 4;
  }

  #byte(): number {
    const byte = this.#buffer[this.at++];
    if (byte === undefined) throw new RangeError('The message ends too early.');
    return byte;
  }
}
