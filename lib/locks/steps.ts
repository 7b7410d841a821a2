// Steps of work that cannot report progress.
import type { HoldControl } from './hold-control';

export async function waitFor<T>(
  hold: HoldControl,
  step: Promise<T>,
  timeoutMs: number,
): Promise<T> {
  step.catch(() => undefined); // Once we have rejected, no one else would handle it.
  hold.throwIfLost();
  const endStep = hold.beginStep(timeoutMs);
  let stopListening: (() => void) | undefined;
  try {
    const lost = new Promise<never>((_, reject) => (stopListening = hold.onLoss(reject)));
    const value = await Promise.race([step, lost]);
    hold.throwIfLost();
    return value;
  } finally {
    stopListening?.();
    endStep();
  }
}

/** A hold that can be kept while the event loop is blocked. */
export interface Blockable extends HoldControl {
  beforeBlocking(timeoutMs: number): void;
}

export function blockFor<T>(hold: Blockable, step: () => T, timeoutMs: number): T {
  hold.throwIfLost();
  const endStep = hold.beginStep(timeoutMs);
  try {
    hold.beforeBlocking(timeoutMs);
    const value = step();
    hold.throwIfLost();
    return value;
  } finally {
    endStep();
  }
}
