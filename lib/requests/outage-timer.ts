import { Alarm, type Clock } from '../clock';
import { LinkedList, type ListNode } from '../linked-list';

/** Someone who waits on etcd, and gives up when it has been silent for too long. */
export interface OutageListener {
  /** When it began to wait, in {@link OutageTimer.runningTime}. */
  readonly since: number;
  /** Must remove the listener before it returns. */
  onOutage(): void;
}

/** While etcd is silent the timer ticks this often. A late tick shows that the event loop was blocked. */
const TICK_MS = 250;
/** A tick can be this late on an event loop that is merely busy. */
const USUAL_LAG_MS = 100;

/** Measures for how long etcd has answered nothing, and tells those who have waited too long. */
export class OutageTimer {
  /** Why the last attempt went unanswered, until one is answered. */
  #failure: Error | undefined;
  /** When the first attempt since the last answer was made, in running time. */
  #silentSince: number | undefined;
  #lastAnswerAt = -Infinity;
  #blockedMs = 0;
  #tickAt = Infinity;
  readonly #listeners = new LinkedList<OutageListener>();
  readonly #alarm: Alarm;

  constructor(
    private readonly clock: Clock,
    readonly timeoutMs: number,
  ) {
    this.#alarm = new Alarm(clock, () => this.#tick());
  }

  get failure(): Error | undefined {
    return this.#failure;
  }

  get silent(): boolean {
    return this.#silentSince !== undefined;
  }

  /** In running time. `-Infinity` where etcd has never answered. */
  get lastAnswerAt(): number {
    return this.#lastAnswerAt;
  }

  /** The clock, less the time in which this process could not have heard an answer. */
  runningTime(): number {
    return this.clock.now() - this.#blockedMs;
  }

  sent(): void {
    if (this.silent) return;
    this.#silentSince = this.runningTime();
    this.#schedule();
  }

  answered(): void {
    this.#lastAnswerAt = this.runningTime();
    this.#silentSince = this.#failure = undefined;
  }

  unanswered(failure: Error): void {
    this.#failure = failure;
    this.sent();
  }

  add(listener: OutageListener): ListNode<OutageListener> {
    const node = this.#listeners.push(listener);
    if (this.silent && this.#tickAt === Infinity) this.#schedule();
    return node;
  }

  remove(node: ListNode<OutageListener>): void {
    this.#listeners.remove(node);
    if (this.#listeners.first) return;
    this.#alarm.cancel();
    this.#tickAt = Infinity;
  }

  /** The timer also keeps the process alive between two attempts, whose backoff does not. */
  #schedule(): void {
    const first = this.#listeners.first;
    if (!first) return;
    const waitMs = Math.min(TICK_MS, Math.max(this.#timeLeftMs(first), 0));
    this.#tickAt = Math.min(this.#tickAt, this.clock.now() + waitMs);
    this.#alarm.scheduleAt(this.#tickAt);
  }

  #timeLeftMs({ since }: OutageListener): number {
    return Math.max(this.#silentSince ?? Infinity, since) + this.timeoutMs - this.runningTime();
  }

  /** Listeners are in order of arrival, and so of deadline. */
  #tick(): void {
    const lagMs = this.clock.now() - this.#tickAt;
    if (lagMs > USUAL_LAG_MS) this.#blockedMs += lagMs;
    this.#tickAt = Infinity;
    for (let first; (first = this.#listeners.first) && this.#timeLeftMs(first) <= 0;) {
      first.onOutage();
    }
    this.#schedule();
  }
}
