/** What a writer presents to a target: a token, and the lock names that it was granted for. */
export interface Fence {
  /** Distinct and sorted. */
  readonly names: readonly string[];
  readonly token: number;
}

/** What a target is given for the length of one call. */
export interface Call {
  /** Aborts when the hold is lost or the caller gives up. Stop, clean up and reject with its reason. */
  readonly signal: AbortSignal;
  /** Reports that a long write has advanced, such as by one chunk of a stream. */
  readonly progress: () => void;
  /** The caller's limit on this call, where it gave one. `signal` aborts at its end. */
  readonly timeoutMs?: number | undefined;
  /**
   * Asks etcd whether the hold is still held, and rejects with its loss otherwise. It is for a store
   * that may have lost a later holder's raise. Absent where the writer has only a name and a token.
   */
  readonly confirmHeld?: (() => Promise<void>) | undefined;
}

/**
 * Checks the token and applies `input` in one atomic step of the store. Rejects with `FencedError`,
 * having changed nothing, once a higher token has opened the target, and with `WriteUnknownError`
 * where it cannot tell whether the write was applied. A writer makes one call at a time.
 */
export type Write<Input, Output> = (input: Input, call: Call) => Promise<Output>;

/**
 * A store that can refuse writes by their token. One whose input is a callback is a
 * `Target<(tx: Tx) => unknown, unknown>`, and resolves to what the callback returns.
 */
export interface Target<Input, Output = void> {
  /**
   * Has the writer take a stream over as soon as `write` is called, so that none of it flows away
   * meanwhile, and refuse one that has been read from. The target gets an iterable of its chunks.
   */
  readonly takesStreams?: boolean;
  /**
   * Raises the fence of every name to the token, and resolves once no lower token can write, not
   * even one whose write is already checked and prepared. Accepts an equal token, and rejects a
   * lower one with `FencedError`.
   */
  open(fence: Fence, call: Call): Promise<Write<Input, Output>>;
  /**
   * Only for a target that keeps a fence for each name. First raises the target's floor to `floor`,
   * so that it refuses every lower token of a name without a fence. Then removes the fences below
   * `floor`, in pages, and resolves to how many it removed. A floor never falls.
   */
  prune?(floor: number, call: Call): Promise<number>;
}
