import { Alarm } from '../clock';
import type { Requester } from '../requests/requester';
import type { KeyRange } from '../store/store';
import { under } from './keys';

/** Someone who wants to know when a key may have been deleted. */
export interface Listener {
  /** The revision of its last read. Nothing up to that is news. */
  readonly seen: number;
  nudge(): void;
}

/** One watch in etcd: on a key, on a queue, or on the whole prefix. */
interface Watch {
  readonly span: KeyRange;
  /** How many keys it serves. */
  keys: number;
  /** Of its last hint. */
  revision: number;
  readonly stop: () => void;
}

interface Watched {
  listeners: readonly Listener[];
  /** A deletion may have happened at or before this revision, and none has since. */
  revision: number;
  readonly watch: Watch;
}

/** Further keys share one watch on the whole prefix, which costs etcd and us less. */
const MAX_WATCHES = 256;
/** Likewise in one queue. A semaphore's waiters would start and stop several watches for each grant. */
const MAX_WATCHES_PER_QUEUE = 32;
/** Contenders tend to follow the same key again, and then need neither a new watch nor a read. */
const LINGER_MS = 250;
/** Each listener that is told makes a read. All at once, they could keep the renewals from running. */
export const SWEEP = { keys: 1024, everyMs: 50 };

/** Tells listeners of the deletion of keys. What it tells is a hint, to be confirmed by a read. */
export class Watches {
  readonly #link: Requester;
  readonly #prefix: KeyRange;
  readonly #keys = new Map<string, Watched>();
  /** The keys without listeners and when to drop them, earliest first. */
  readonly #idle = new Map<string, number>();
  readonly #alarm: Alarm;
  /** By the first key of the span. */
  readonly #watches = new Map<string, Watch>();
  /** The keys that have yet to hear that their watch has started, longest waiting first. */
  readonly #unswept = new Set<Watched>();
  readonly #sweeper: Alarm;

  constructor(link: Requester, prefix: KeyRange) {
    this.#link = link;
    this.#prefix = prefix;
    this.#alarm = new Alarm(link.clock, () => this.#dropIdle(link.clock.now()));
    this.#sweeper = new Alarm(link.clock, () => this.#sweep());
  }

  add(key: string, listener: Listener): void {
    const watched = this.#keys.get(key) ?? this.#watch(key);
    this.#idle.delete(key);
    watched.listeners = watched.listeners.concat(listener);
    if (watched.revision > listener.seen) listener.nudge();
  }

  remove(key: string, listener: Listener): void {
    const watched = this.#keys.get(key);
    if (!watched?.listeners.includes(listener)) return;
    watched.listeners = watched.listeners.filter((other) => other !== listener);
    if (watched.listeners.length > 0) return;
    const dropAt = this.#link.clock.now() + LINGER_MS;
    this.#idle.set(key, dropAt);
    this.#alarm.ringBy(dropAt);
  }

  close(): void {
    this.#dropIdle(Infinity);
    this.#alarm.cancel();
    this.#sweeper.cancel();
  }

  #watch(key: string): Watched {
    const span = this.#spanFor(key);
    const watch = this.#watches.get(span.key) ?? this.#start(span);
    watch.keys++;
    const watched = { listeners: [], revision: watch.revision, watch };
    this.#keys.set(key, watched);
    return watched;
  }

  #spanFor(key: string): KeyRange {
    const queue = key.slice(0, key.indexOf('/', this.#prefix.key.length) + 1);
    const running = this.#watches.get(queue);
    if (running) return running.span;
    if (this.#watches.size >= MAX_WATCHES) return this.#prefix;
    const siblings = [...this.#watches.keys()].filter((other) => other.startsWith(queue));
    return siblings.length < MAX_WATCHES_PER_QUEUE ? { key } : under(queue);
  }

  #start(span: KeyRange): Watch {
    const only = span.end === undefined ? span.key : undefined;
    const stop = this.#link.store.watch(span, (revision, key = only) => {
      watch.revision = revision;
      if (key === undefined) return this.#started(watch);
      const watched = this.#keys.get(key);
      if (watched?.watch === watch) this.#hint(watched);
    });
    const watch: Watch = { span, keys: 0, revision: 0, stop };
    this.#watches.set(span.key, watch);
    return watch;
  }

  /** A watch that starts may have missed any change. */
  #started(watch: Watch): void {
    const sweeping = this.#unswept.size > 0;
    for (const watched of this.#keys.values()) {
      if (watched.watch === watch) this.#unswept.add(watched);
    }
    if (!sweeping) this.#sweep();
  }

  #sweep(): void {
    let told = 0;
    for (const watched of this.#unswept) {
      if (told++ === SWEEP.keys)
        return this.#sweeper.ringBy(this.#link.clock.now() + SWEEP.everyMs);
      this.#hint(watched);
    }
  }

  #hint(watched: Watched): void {
    const { revision } = watched.watch;
    this.#unswept.delete(watched);
    watched.revision = revision;
    for (const listener of watched.listeners) if (revision > listener.seen) listener.nudge();
  }

  #dropIdle(now: number): void {
    for (const [key, dropAt] of this.#idle) {
      if (dropAt > now) {
        this.#alarm.ringBy(dropAt);
        break;
      }
      const watched = this.#keys.get(key);
      this.#keys.delete(key);
      this.#idle.delete(key);
      if (!watched) continue;
      this.#unswept.delete(watched);
      const { watch } = watched;
      if (--watch.keys > 0) continue;
      watch.stop();
      this.#watches.delete(watch.span.key);
    }
  }
}
