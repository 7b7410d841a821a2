import { Alarm, type Clock } from '../../clock';

const TICK_MS = 100;

/** Measures how late timers are. That tells a blocked event loop from an etcd that is slow to answer. */
export class LoopLag {
  readonly #alarm: Alarm;
  #tickAt = 0;
  #lastLagMs = 0;

  /** @param dueAt - When the timer that is running now was due. */
  constructor(
    private readonly clock: Clock,
    dueAt: number,
  ) {
    this.#alarm = new Alarm(clock, () => this.#tick());
    this.#tickAt = dueAt;
    this.#tick();
  }

  /** How late the next tick is, or the last one was. */
  ms(now: number): number {
    return Math.max(now - this.#tickAt, this.#lastLagMs);
  }

  stop(): void {
    this.#alarm.cancel();
  }

  #tick(): void {
    const now = this.clock.now();
    this.#lastLagMs = now - this.#tickAt;
    this.#tickAt = now + TICK_MS;
    this.#alarm.scheduleAt(this.#tickAt);
  }
}
