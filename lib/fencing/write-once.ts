import { WriteUnknownError } from '../errors';

/**
 * What a state that was read after an attempt shows of it.
 * - `applied`: the state has the write's id.
 * - `superseded`: another change came first, so no copy of the attempt can meet its condition.
 * - `pending`: nothing has changed, so a copy that is on its way could still be applied.
 * - `forgotten`: so many changes have followed that the id, if it was there, has been dropped.
 */
export type Fate = 'applied' | 'superseded' | 'pending' | 'forgotten';

/** An attempt that the store did not confirm. */
export interface Unconfirmed<State> {
  /** What the attempt failed with. Absent where the store only answered that the state has changed. */
  readonly error?: unknown;
  /** The request, or a copy that the driver sent before it, may have been or may yet be applied. */
  readonly indeterminate: boolean;
  /** The state as it is after the attempt. */
  reread(): Promise<State> | State;
  /** Whether to make another attempt, given whether a rival has changed the state. */
  mayRetry(rivalWon: boolean): boolean;
}

/**
 * A write that stores an id of its own, on condition that the state is still the one it was built
 * on.
 */
export interface ConditionalWrite<State> {
  /** Names the store in messages. */
  readonly where: string;
  /** Makes one attempt. Resolves to nothing once it is applied, and rejects only before it is sent. */
  attempt(base: State): Promise<Unconfirmed<State> | undefined>;
  fate(base: State, now: State): Fate;
}

/**
 * Applies `write` at most once, whatever replies are lost, and resolves to the state that it
 * replaced. While an attempt may have been applied, every failure is a `WriteUnknownError`.
 */
export async function writeOnce<State>(
  write: ConditionalWrite<State>,
  first: State,
): Promise<State> {
  let indeterminate = false;
  try {
    for (let base = first; ;) {
      const unconfirmed = await write.attempt(base);
      if (!unconfirmed) return base;
      indeterminate ||= unconfirmed.indeterminate;
      const now = await unconfirmed.reread();
      const fate = write.fate(base, now);
      if (fate === 'applied') return base;
      if (fate === 'superseded') indeterminate = false;
      if (fate === 'forgotten' && indeterminate) throw unconfirmed.error;
      if (!unconfirmed.mayRetry(fate !== 'pending')) throw unconfirmed.error;
      base = now;
    }
  } catch (cause) {
    if (!indeterminate) throw cause;
    throw new WriteUnknownError(
      `${write.where} did not show its outcome`,
      cause === undefined ? {} : { cause },
    );
  }
}
