import { bootTimeClock, SYSTEM_SOURCES } from './boot-time';

export interface Timer {
  cancel(): void;
  /** Sets whether it keeps the process alive. */
  keepAlive?(on: boolean): void;
}

/** Time, as the library sees it. */
export interface Clock {
  /** Monotonic milliseconds, which go on while the machine is suspended. */
  now(): number;
  /** Calls back after `ms`, or a little sooner. Keeps the process alive meanwhile. */
  after(ms: number, callback: () => void): Timer;
  /** Calls back once the work that is ready to run has had its turn. */
  defer(callback: () => void): void;
}

export const DAY_MS = 86_400_000;

/** Node fires a timer that is set for longer than this at once. */
const MAX_TIMER_MS = 2 ** 31 - 1;

/** Looks the globals up at each use, so that it follows fake timers. */
export const systemClock: Clock = {
  now: bootTimeClock(SYSTEM_SOURCES),
  after(ms, callback) {
    const timeout = setTimeout(callback, Math.min(Math.max(Math.ceil(ms), 1), MAX_TIMER_MS));
    return {
      cancel: () => clearTimeout(timeout),
      keepAlive: (on) => (on ? timeout.ref() : timeout.unref()),
    };
  },
  defer: (callback) => void setImmediate(callback),
};

/** One timer for many deadlines: it calls back once, at the earliest time asked for and never before. */
export class Alarm {
  readonly #clock: Clock;
  readonly #callback: () => void;
  #at = Infinity;
  #timer: Timer | undefined;
  #keepsAlive = true;

  constructor(clock: Clock, callback: () => void) {
    this.#clock = clock;
    this.#callback = callback;
  }

  scheduleAt(at: number): void {
    if (at >= this.#at) return;
    this.#timer?.cancel();
    this.#at = at;
    this.#timer = this.#clock.after(at - this.#clock.now(), () => {
      this.cancel();
      if (this.#clock.now() < at) this.scheduleAt(at);
      else this.#callback();
    });
    if (!this.#keepsAlive) this.#timer.keepAlive?.(false);
  }

  /** Sets whether it keeps the process alive, as it does at first. */
  keepAlive(on: boolean): void {
    if (on !== this.#keepsAlive) this.#timer?.keepAlive?.(on);
    this.#keepsAlive = on;
  }

  cancel(): void {
    this.#timer?.cancel();
    this.#timer = undefined;
    this.#at = Infinity;
  }
}

/** Waits for `work`, but for no longer than `ms`. It goes on in the background afterwards. */
export function waitAtMost(clock: Clock, ms: number, work: Promise<unknown>): Promise<void> {
  return new Promise((resolve) => {
    const timer = clock.after(ms, resolve);
    const done = () => {
      timer.cancel();
      resolve();
    };
    work.then(done, done);
  });
}
