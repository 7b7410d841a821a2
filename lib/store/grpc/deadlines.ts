import { now } from '../timers';

/** How long a raised deadline stands after a call last needed it. */
const MEMORY_MS = 30_000;
export const MAX_DEADLINE_MS = 60_000;

/**
 * How long calls of each kind have lately needed. A call that is given up doubles the time for the
 * next of its kind, so that one which is merely slow gets through when it is repeated.
 */
export class Deadlines {
  readonly #raised = new Map<string, { ms: number; until: number }>();

  /** `usualMs`, or more where calls of this kind have been slow. */
  of(kind: string, usualMs: number): number {
    const raised = this.#raised.get(kind);
    return raised && now() < raised.until ? Math.max(raised.ms, usualMs) : usualMs;
  }

  /** Notes that a call was given up after `ms`, or was answered as late as that. */
  needed(kind: string, ms: number): void {
    const wanted = Math.min(2 * ms, MAX_DEADLINE_MS);
    if (wanted > this.of(kind, 0) / 2) {
      this.#raised.set(kind, { ms: this.of(kind, wanted), until: now() + MEMORY_MS });
    }
  }
}
