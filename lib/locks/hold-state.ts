import type { LockLostError } from '../errors';

export type HoldState =
  /**
   * - `new`: it has no watch on its entry yet, since most holds are short.
   * - `watched`: it has one.
   * - `forgotten`: no one awaits it, and it has made no progress for long. Neither a watch nor a timer
   *   keeps the process alive for it, so a script that never released it can end.
   */
  | { readonly is: 'held'; readonly phase: 'new' | 'watched' | 'forgotten' }
  /** The entry stays until `leaveAt`, so that the work can stop before another holder starts. */
  | { readonly is: 'lost'; readonly loss: LockLostError; readonly leaveAt: number }
  /** The entry is being deleted, or has been. A release can still find that it had been removed. */
  | {
      readonly is: 'ended';
      readonly loss: LockLostError | undefined;
      readonly left: Promise<void>;
    };
