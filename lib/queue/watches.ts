import { Alarm, type Clock } from '../clock';
import type { KeyRange, Store } from '../store/store';
import { under } from './keys';

/** Someone who wants to know when a key may have been deleted, or a queue may have changed. */
export interface WatchListener {
  /** The revision of its last read. Nothing up to that is news. */
  readonly readRevision: number;
  /** `key` is the one that changed, where that is known. */
  wake(key?: string): void;
}

/**
 * - `deletions`: a subject is a key, and its deletion is reported.
 * - `queues`: a subject is the start of a queue's keys, and every change in that queue is reported.
 */
export type WatchKind = 'deletions' | 'queues';

/** One watch in etcd: on a key, on a queue, or on the whole prefix. */
interface Watch {
  readonly range: KeyRange;
  /** How many subjects it serves. */
  subjects: number;
  /** Of its last hint. */
  revision: number;
  readonly stop: () => void;
}

interface Subject {
  readonly listeners: Set<WatchListener>;
  /** It may have changed at or before this revision, and has not since. */
  revision: number;
  readonly watch: Watch;
}

/** A watch can lose an event, so a listener reads this often whatever it hears. */
export const READ_AGAIN_MS = 5000;
/** Further subjects share one watch on the whole prefix, which costs etcd and us less. */
const MAX_WATCHES = 256;
/** Likewise in one queue. A semaphore's waiters would start and stop several watches for each grant. */
const MAX_WATCHES_PER_QUEUE = 32;
/** Contenders tend to wait for the same key again, and then need neither a new watch nor a read. */
const LINGER_MS = 250;
/** Each listener that is woken makes a read. All at once, they could keep the renewals from running. */
export const SWEEP = { keys: 1024, everyMs: 50 };

/** Shares etcd's watches among listeners. What it tells them is a hint, to be confirmed by a read. */
export class Watches {
  readonly #store: Store;
  readonly #clock: Clock;
  readonly #subjects = new Map<string, Subject>();
  /** The subjects without listeners and when to drop them, earliest first. */
  readonly #idle = new Map<string, number>();
  readonly #idleAlarm: Alarm;
  /** By the first key of the range. */
  readonly #watches = new Map<string, Watch>();
  /** The subjects that have yet to hear that their watch has started, longest waiting first. */
  readonly #unswept = new Set<Subject>();
  readonly #sweepAlarm: Alarm;
  #closed = false;

  constructor(
    { store, clock }: { store: Store; clock: Clock },
    private readonly prefix: KeyRange,
    private readonly kind: WatchKind,
  ) {
    this.#store = store;
    this.#clock = clock;
    this.#idleAlarm = new Alarm(clock, () => this.#dropIdle(clock.now()));
    this.#sweepAlarm = new Alarm(clock, () => this.#sweep());
  }

  add(key: string, listener: WatchListener): void {
    const subject = this.#subjects.get(key) ?? this.#newSubject(key);
    this.#idle.delete(key);
    subject.listeners.add(listener);
    if (subject.revision > listener.readRevision) listener.wake();
  }

  remove(key: string, listener: WatchListener): void {
    const subject = this.#subjects.get(key);
    if (!subject?.listeners.delete(listener) || subject.listeners.size > 0) return;
    const dropAt = this.#clock.now() + LINGER_MS;
    this.#idle.set(key, dropAt);
    if (this.#closed) this.#dropIdle(Infinity);
    else this.#idleAlarm.scheduleAt(dropAt);
  }

  /** For when the cluster has been replaced, and its revisions may be lower. */
  forgetRevisions(): void {
    for (const each of [...this.#subjects.values(), ...this.#watches.values()]) each.revision = 0;
  }

  close(): void {
    this.#closed = true;
    this.#dropIdle(Infinity);
    this.#idleAlarm.cancel();
    this.#sweepAlarm.cancel();
  }

  #newSubject(key: string): Subject {
    const range = this.#rangeFor(key);
    const watch = this.#watches.get(range.key) ?? this.#start(range);
    watch.subjects++;
    const subject = { listeners: new Set<WatchListener>(), revision: watch.revision, watch };
    this.#subjects.set(key, subject);
    return subject;
  }

  #queueOf(key: string): string {
    return key.slice(0, key.indexOf('/', this.prefix.key.length) + 1);
  }

  #rangeFor(key: string): KeyRange {
    const queue = this.#queueOf(key);
    const running = this.#watches.get(queue);
    if (running) return running.range;
    if (this.#watches.size >= MAX_WATCHES) return this.prefix;
    if (this.kind === 'queues') return under(queue);
    const siblings = [...this.#watches.keys()].filter((other) => other.startsWith(queue));
    return siblings.length < MAX_WATCHES_PER_QUEUE ? { key } : under(queue);
  }

  #start(range: KeyRange): Watch {
    const queues = this.kind === 'queues';
    const only = range.end === undefined ? range.key : undefined;
    const stop = this.#store.watch({ ...range, puts: queues }, (revision, key = only) => {
      watch.revision = revision;
      if (key === undefined) return this.#onStarted(watch);
      const subject = this.#subjects.get(queues ? this.#queueOf(key) : key);
      if (subject?.watch === watch) this.#wake(subject, key);
    });
    const watch: Watch = { range, subjects: 0, revision: 0, stop };
    this.#watches.set(range.key, watch);
    return watch;
  }

  /** A watch that starts may have missed any change. */
  #onStarted(watch: Watch): void {
    const sweeping = this.#unswept.size > 0;
    for (const subject of this.#subjects.values()) {
      if (subject.watch === watch) this.#unswept.add(subject);
    }
    if (!sweeping) this.#sweep();
  }

  #sweep(): void {
    let woken = 0;
    for (const subject of this.#unswept) {
      if (woken++ === SWEEP.keys)
        return this.#sweepAlarm.scheduleAt(this.#clock.now() + SWEEP.everyMs);
      this.#wake(subject);
    }
  }

  #wake(subject: Subject, key?: string): void {
    const { revision } = subject.watch;
    const changed = this.#unswept.delete(subject) ? undefined : key;
    subject.revision = revision;
    for (const listener of subject.listeners) {
      if (revision > listener.readRevision) listener.wake(changed);
    }
  }

  #dropIdle(now: number): void {
    for (const [key, dropAt] of this.#idle) {
      if (dropAt > now) return this.#idleAlarm.scheduleAt(dropAt);
      const subject = this.#subjects.get(key);
      this.#subjects.delete(key);
      this.#idle.delete(key);
      if (!subject) continue;
      this.#unswept.delete(subject);
      const { watch } = subject;
      if (--watch.subjects > 0) continue;
      watch.stop();
      this.#watches.delete(watch.range.key);
    }
  }
}
