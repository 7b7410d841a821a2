import type { LockLostError } from '../errors';

/**
 * The key under which a hold carries its {@link HoldControl}. It is registered, so that every copy of
 * this package in a process finds it, and enumerable, so that `{ ...hold }` keeps it.
 * @internal
 */
export const HOLD_CONTROL: unique symbol = Symbol.for('etcd-fenced-lock.hold');

/**
 * What a writer needs of a hold. Another release of this package may be the one that calls it, so a
 * member can be added, but none changed or removed.
 * @internal
 */
export interface HoldControl {
  /** Distinct and sorted. */
  readonly names: readonly string[];
  readonly token: number;
  /** Whether its token shuts out every other holder's, as a fence needs. */
  readonly exclusive: boolean;
  /** How long a call to a target may go without progress, where the hold itself may be idle. */
  readonly callStallMs?: number | undefined;
  throwIfLost(): void;
  progress(): void;
  /** Allows one step `timeoutMs` in place of the stall timeout, and returns how to end the step. */
  beginStep(timeoutMs: number): () => void;
  /** Calls back if the hold is lost from now on, and returns how to stop listening. */
  onLoss(callback: (loss: LockLostError) => void): () => void;
  /** Resolves once a read has found the hold's entry in etcd. Otherwise rejects with the loss. */
  confirm(signal: AbortSignal): Promise<void>;
  /** Ends the hold, because a target has refused its token. */
  lose(reason: 'fenced', cause: unknown): void;
}

/**
 * The control of a hold, or of a copy of one, from any copy of this package.
 * @internal
 */
export function holdControlOf(hold: unknown): HoldControl | undefined {
  return (hold as { [HOLD_CONTROL]?: HoldControl } | null | undefined)?.[HOLD_CONTROL];
}
