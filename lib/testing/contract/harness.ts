import type { Target } from '../../fencing/target';
import type { FencedWriter } from '../../fencing/writer';

/** One write that a harness carries out with a fault in it. */
export interface Trial<Input> {
  readonly place: string;
  /** What to write. */
  readonly value: string;
  /** Opens the writer to write with. */
  readonly open: (target: Target<Input, unknown>) => Promise<FencedWriter<Input, unknown>>;
  /** To be awaited at the moment of the fault, while the check acts. Never rejects. */
  readonly pause: () => Promise<void>;
}

/** How the contract reaches a target that takes streams. */
export interface Streaming<Input> {
  /** The length of the stream that shows buffering: 128 MiB unless given. */
  readonly bytes?: number;
  input(stream: AsyncIterable<Uint8Array>): Input;
  /** The length of the stored value in bytes. */
  size(place: string): Promise<number>;
  /** Temporary files, uploads and the like that the store still keeps for a write. */
  leftovers(place: string): Promise<readonly string[]>;
}

/** How the contract reaches a target that has `prune`. */
export interface Pruning<Input> {
  /**
   * As the harness's `target`, but with a table or a prefix, and so a floor, that only `place`
   * uses.
   */
  target(place: string): Target<Input, unknown>;
}

/**
 * How the contract reaches a store. Each check works on a new `place`: a word of lower-case letters
 * and digits to use as the key, the row or the file's name.
 */
export interface TargetHarness<Input> {
  /** `one value` belongs to one lock; `many values` keep a fence for each name. */
  readonly holds: 'one value' | 'many values';
  /** Whether `open` waits for an older holder's write under way, as behind a row lock. */
  readonly openWaits?: boolean;
  /** A new target with default settings, as another process would make it. */
  target(place: string): Target<Input, unknown>;
  /** The input that stores `value`. */
  input(place: string, value: string): Input;
  /** The stored value, or undefined before the first write. */
  read(place: string): Promise<string | undefined>;
  /** Writes, pausing as late as possible before the commit. Settles as the write does. */
  writePaused(trial: Trial<Input>): Promise<unknown>;
  /**
   * Writes, holds back the reply to the commit, pauses, and then loses the reply. Settles as the
   * write does. The pause itself waits for the commit. Leave it out only where there is no network.
   */
  readonly writeLosingReply?: (trial: Trial<Input>) => Promise<unknown>;
  /** For a target that takes callbacks. */
  readonly callbacks?: {
    /** Stores `value` and then throws `error`. */
    throwing(place: string, value: string, error: Error): Input;
    /** Stores `value`, runs a statement that fails, catches its error and returns. */
    swallowing(place: string, value: string): Input;
  };
  readonly streaming?: Streaming<Input>;
  readonly pruning?: Pruning<Input>;
}

/** One rule of the contract. `run` rejects where the target breaks it. */
export interface ContractCheck {
  readonly title: string;
  readonly run: () => Promise<void>;
}
