import { clearInterval, now, setInterval } from '../timers';

const TICK_MS = 50;
/** The most that one turn of the event loop counts for, however long it took. */
const MAX_STEP_MS = 2 * TICK_MS;

/**
 * Counts the time in which this process could have heard from etcd. Time in which its event loop
 * was blocked, or it was suspended, says nothing about etcd and is left out. So is time between
 * `stop` and `start`.
 */
export class AwakeClock {
  readonly #onTick: () => void;
  #elapsed = 0;
  #tickedAt = now();
  #timer: NodeJS.Timeout | undefined;

  constructor(onTick: () => void) {
    this.#onTick = onTick;
  }

  now(): number {
    return this.#elapsed + Math.min(now() - this.#tickedAt, MAX_STEP_MS);
  }

  /** The ticks do not keep the process alive. */
  start(): void {
    if (this.#timer) return;
    this.#advance();
    this.#timer = setInterval(() => {
      this.#advance();
      this.#onTick();
    }, TICK_MS).unref();
  }

  stop(): void {
    clearInterval(this.#timer);
    this.#timer = undefined;
  }

  #advance(): void {
    this.#elapsed = this.now();
    this.#tickedAt = now();
  }
}
