import { untilAborted } from '../abort';
import { AsyncScopes } from '../async-context';
import { WriteMisuseError } from './errors';
import { withinLimits, type CallOptions, type Limits } from './limits';
import { closeUnread, isStream, muteErrors, takeStream } from './streams';
import type { Call, Target, Write } from './target';
import { awaitReply, GRACE_MS } from './targets/reply';
import { TokenHolder, type NamedToken } from './token-holder';

/** The options of {@link FencedWriter.open}. They bound the opening, and no later write. */
export type OpenOptions = CallOptions;

/** What a write resolves to: its callback's result, or else the target's own. */
export type Written<Given, Output> = Given extends (tx: never) => infer Result
  ? Awaited<Result>
  : Output;

const OPEN = {
  method: 'FencedWriter.open',
  advice:
    'The target is slow or out of reach, or an older holder is still inside a write. Try again, ' +
    'or raise timeoutMs.',
};
const WRITE = { method: 'write', advice: 'Nothing was written. Try again, or raise timeoutMs.' };

/** The writes whose callbacks are running. */
const callbacks = new AsyncScopes<{ readonly writer: object }>();

/** Writes to one target under one token. Its writes reach the target one at a time, in order. */
export class FencedWriter<Input, Output = void> {
  readonly #holder: TokenHolder;
  readonly #write: Write<Input, Output>;
  readonly #takesStreams: boolean;
  /** Resolves once the target has ended every write so far. */
  #idle: Promise<unknown> = Promise.resolve();

  private constructor(holder: TokenHolder, write: Write<Input, Output>, takesStreams: boolean) {
    // `private` does not stop a caller in plain JavaScript.
    if (!(holder instanceof TokenHolder)) {
      throw new TypeError('A writer is made by await FencedWriter.open(hold, target), not by new.');
    }
    this.#holder = holder;
    this.#write = write;
    this.#takesStreams = takesStreams;
  }

  /**
   * Raises the target's fence to the hold's token, and resolves once no older holder can write
   * there. Read the target's state only after that. Rejects with `FencedError` where a later holder
   * has opened it.
   *
   * @param hold - An exclusive hold, or the `{ name, token }` of one that another process has.
   */
  static async open<Input, Output>(
    hold: NamedToken,
    target: Target<Input, Output>,
    options: OpenOptions = {},
  ): Promise<FencedWriter<Input, Output>> {
    const holder = new TokenHolder(hold);
    if (typeof (target as { open?: unknown } | undefined)?.open !== 'function') {
      throw new TypeError(
        'target must be a Target, such as fileTarget(path) or postgresTarget(pool).',
      );
    }
    // Unlike a write, an opening can be left behind: all it can still do is raise the fence.
    const raise = (call: Call) => untilAborted(target.open(holder.fence, call), call.signal);
    const write = await withinLimits(OPEN, options, (limits) => holder.call(raise, limits));
    return new FencedWriter(holder, write, target.takesStreams === true);
  }

  /**
   * Applies `input` atomically with the check of the token, after this writer's earlier writes.
   * Rejects with `FencedError`, having changed nothing, once a later holder has opened the target;
   * with `LockLostError` once the hold is lost or released; and with `WriteUnknownError` where the
   * outcome cannot be told. A write that is known to have committed resolves, even after a loss.
   *
   * @param options - `timeoutMs` counts from this call, and the hold does not stall meanwhile. It
   * and `signal` end the write, and leave the lock held.
   */
  async write<Given extends Input>(
    input: Given,
    options?: CallOptions,
  ): Promise<Written<Given, Output>> {
    muteErrors(input);
    if (callbacks.enclosing().some(({ writer }) => writer === this)) {
      throw new WriteMisuseError(
        "write() was called inside the same writer's callback, where each would wait for the " +
          "other. Use the callback's tx instead.",
      );
    }
    // Before the first await, since a stream may start to flow at any moment.
    const taken = this.#takesStreams && isStream(input) ? (takeStream(input) as Input) : input;
    try {
      const written = options === undefined ? this.#enqueue(taken) : this.#limited(taken, options);
      return (await written) as Written<Given, Output>;
    } catch (error) {
      closeUnread(taken);
      throw error;
    }
  }

  #limited(input: Input, options: CallOptions): Promise<Output> {
    return withinLimits(WRITE, options, async (limits) => {
      const { timeoutMs, signal } = limits;
      // The hold has to outlast the wait for the outcome of a write that was ended.
      const endAllowance = timeoutMs ? this.#holder.allow(timeoutMs + 2 * GRACE_MS) : undefined;
      try {
        // First, so that it has resolved by the time the write starts.
        const turn = untilAborted(this.#idle, signal);
        const written = this.#enqueue(input, limits);
        await turn;
        return await awaitReply(written, signal);
      } finally {
        endAllowance?.();
      }
    });
  }

  #enqueue(input: Input, limits?: Limits): Promise<Output> {
    const written = this.#idle.then(() => this.#send(input, limits));
    this.#idle = written.catch(() => undefined);
    return written;
  }

  #send(input: Input, limits: Limits | undefined): Promise<Output> {
    const send = () => this.#holder.call((call) => this.#write(input, call), limits);
    if (typeof input !== 'function') return send();
    const scope = { writer: this };
    return callbacks.run(scope, send).finally(() => callbacks.close(scope));
  }
}
