import { untilAborted } from '../abort';
import type { Clock } from '../clock';

const FIRST_MS = 100;
const MAX_MS = 30_000;
/** How often to ask again while etcd is out of space. */
export const RETRY_MS = 1000;

/** Paces the restarts of one partition's callback, on the client's own clock. */
export class Backoff {
  #limitMs = FIRST_MS;

  constructor(private readonly clock: Clock) {}

  /** Awaits a run of the callback. One that outlasts the longest delay starts the delays anew. */
  async time<T>(run: Promise<T>): Promise<T> {
    const startedAt = this.clock.now();
    const result = await run;
    if (this.clock.now() - startedAt >= MAX_MS) this.#limitMs = FIRST_MS;
    return result;
  }

  /** Partly random, so that partitions which failed together do not start again together. */
  nextDelayMs(): number {
    const delayMs = Math.round((this.#limitMs * (1 + Math.random())) / 2);
    this.#limitMs = Math.min(2 * this.#limitMs, MAX_MS);
    return delayMs;
  }

  async wait(ms: number, signal: AbortSignal): Promise<void> {
    let wake!: () => void;
    const waited = new Promise<void>((resolve) => (wake = resolve));
    const timer = this.clock.after(ms, wake);
    await untilAborted(waited, signal).finally(() => timer.cancel());
  }
}
