import type { Call } from '../target';
import type { FenceRecord } from './fence-record';

/** What one read of a register shows. Each store adds the version that its conditions take. */
export interface RegisterState {
  readonly fence: FenceRecord | undefined;
}

/** What a rejection of a conditional request means. */
export interface RequestFailure {
  /** The request, or a copy that the driver sent before it, may have been or may yet be applied. */
  readonly indeterminate: boolean;
  /** The same request could succeed later. */
  readonly transient: boolean;
}

/** New content that is ready to replace the old. */
export interface Draft<State> {
  /**
   * Stores the content and `fence` in one step, on condition that the register is still as `seen`.
   * Resolves to the new state, where the store's answer gives it.
   */
  commit(seen: State, fence: FenceRecord, signal: AbortSignal): Promise<State | undefined>;
  /** Removes what was prepared. Called only where no commit has been or can be applied. */
  discard?(): Promise<void>;
}

/** The arguments of a commit. */
export interface NextCommit<State> {
  readonly seen: State;
  readonly fence: FenceRecord;
}

/** One write under way. */
export interface WriteContext<State> extends Call {
  readonly token: number;
  /**
   * Reads the register again, refuses a writer that is fenced, and gives the first commit's
   * arguments.
   */
  readonly refresh: () => Promise<NextCommit<State>>;
}

/** One value in a store with compare-and-set, and the fence record beside it. */
export interface Register<Input, State extends RegisterState> {
  /** Names the value in messages. */
  readonly where: string;
  load(signal: AbortSignal): Promise<State>;
  /** As `Draft.commit`, keeping the content. It must fail every condition on an earlier state. */
  raise(seen: State, fence: FenceRecord, signal: AbortSignal): Promise<State | undefined>;
  /** Completes `open`, once the fence stands at `fence`. */
  opened?(seen: State, fence: FenceRecord, signal: AbortSignal): Promise<void>;
  /** Does the slow part of a write, changing nothing that a reader sees. */
  prepare(input: Input, context: WriteContext<State>): Promise<Draft<State>>;
  /** Tidies up after a write that replaced the content of `seen`. Never rejects. */
  replaced?(seen: State): Promise<void>;
  explain(error: unknown): RequestFailure;
}
