import type { KeyRange } from '../store/store';

/** No escaped name contains two percent signs in a row, so no queue reaches under this. */
const INTERNAL = '%%/';

/** Without this, lock `a` would see the entries of lock `a/b`. */
function escape(name: string): string {
  return /[%/]/.test(name) ? name.replaceAll('%', '%25').replaceAll('/', '%2F') : name;
}

/** Every key that starts with `prefix`. */
export function under(prefix: string): KeyRange & { readonly end: string } {
  const points = Array.from(prefix, (character) => character.codePointAt(0) ?? 0);
  const last = points.pop() ?? 0;
  const next = last === 0xd7ff ? 0xe000 : last + 1;
  return { key: prefix, end: String.fromCodePoint(...points, next) };
}

export function entryKey(queue: KeyRange, leaseHex: string, slot: number): string {
  return `${queue.key}${leaseHex}-${slot}`;
}

/** Where everything lies under a client's prefix. */
export class Keys {
  constructor(readonly prefix: string) {}

  /** The entries of one name, by the rule of etcd's own mutex. */
  queue(name: string): KeyRange {
    const stem = this.prefix + escape(name);
    return { key: `${stem}/`, end: `${stem}0` };
  }

  /** A key for the library's own records, outside every queue. */
  internal(kind: string, ...parts: string[]): string {
    return `${this.prefix}${INTERNAL}${kind}/${parts.map(escape).join('/')}`;
  }

  /** The two ranges that hold every queue and no internal key. */
  queues(): KeyRange[] {
    const internal = under(this.prefix + INTERNAL);
    return [
      { key: this.prefix, end: internal.key },
      { key: internal.end, end: under(this.prefix).end },
    ];
  }

  /** The name in whose queue `key` lies, if it lies in one. */
  nameOf(key: string): string | undefined {
    const slash = key.indexOf('/', this.prefix.length);
    if (slash <= this.prefix.length) return undefined;
    return key.slice(this.prefix.length, slash).replace(/%2[5F]/g, decodeURIComponent);
  }
}
