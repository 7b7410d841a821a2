import { setTimeout as sleep } from 'node:timers/promises';
import { untilAborted } from '../../abort';
import type { RequestFailure } from './register';

/** Failures in a row that no rival's success explains. Their pauses add up to 3 to 6 seconds. */
const MAX_FAILURES = 8;
const FIRST_PAUSE_MS = 50;
const MAX_RIVAL_PAUSE_MS = 100;

/**
 * Paces the attempts of one call. Losing a race has no limit, since each time a rival's write has
 * succeeded.
 */
export class Backoff {
  #failures = 0;
  #rivals = 0;

  /** Waits before the read that follows a failure, except after the first. */
  async pause(signal: AbortSignal): Promise<void> {
    const ms =
      this.#failures > 0
        ? FIRST_PAUSE_MS * 2 ** (this.#failures - 1)
        : Math.min(10 * this.#rivals, MAX_RIVAL_PAUSE_MS);
    if (ms === 0) return;
    await untilAborted(sleep((ms * (1 + Math.random())) / 2, undefined, { signal }), signal);
  }

  /** Counts a failure, and says whether to try again. */
  allow(failure: RequestFailure, rivalWon: boolean): boolean {
    this.#rivals += Number(rivalWon);
    this.#failures = rivalWon ? 0 : this.#failures + 1;
    return rivalWon || (failure.transient && this.#failures < MAX_FAILURES);
  }
}
