const SLOTS = 16_384;

/** The slot of a hash tag in a cluster: its CRC-16/XMODEM, less the top two bits. */
function slotOf(tag: string): number {
  let crc = 0;
  for (const byte of Buffer.from(tag)) {
    crc ^= byte << 8;
    for (let bit = 0; bit < 8; bit++) crc = ((crc << 1) ^ (crc & 0x8000 ? 0x1021 : 0)) & 0xffff;
  }
  return crc % SLOTS;
}

/** For each slot that the count has reached so far, the lowest whole number that hashes to it. */
const numbers = new Map<number, number>();
let counted = 0;

function numberInSlot(slot: number): number {
  for (; ; counted++) {
    const found = numbers.get(slot);
    if (found !== undefined) return found;
    const next = slotOf(`${counted}`);
    if (!numbers.has(next)) numbers.set(next, counted);
  }
}

/** Where a target keeps its fences and its floor. The client may put a `keyPrefix` before each key. */
export class RedisKeys {
  readonly prefix: string;
  /** The one floor, unless the fences are spread over the slots of a cluster. */
  readonly soleFloor: string | undefined;

  constructor(prefix: string, isCluster: boolean) {
    this.prefix = prefix;
    const spread = isCluster && !/^[^{]*{[^}]+}/.test(prefix);
    this.soleFloor = spread ? undefined : `${prefix}%floor`;
  }

  /** With its closing braces escaped, a name is a whole hash tag, and never spells a receipt's key. */
  fence(name: string): string {
    return `${this.prefix}{${name.replace(/[%}]/g, encodeURIComponent)}}`;
  }

  isFence(key: string): boolean {
    return key.startsWith(this.prefix) && /^{[^}]+}$/.test(key.slice(this.prefix.length));
  }

  /**
   * A script can use the keys of one slot only, so where the fences are spread, each slot has a
   * floor.
   */
  floorOf(fence: string): string {
    if (this.soleFloor !== undefined) return this.soleFloor;
    const tag = fence.slice(this.prefix.length + 1, -1);
    return `${this.prefix}%floor{${numberInSlot(slotOf(tag))}}`;
  }
}
