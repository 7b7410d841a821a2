import { Readable } from 'node:stream';
import { onAbort, untilAborted } from '../abort';
import { checkNumber, checkOptions, checkSignal } from '../arguments';
import { Alarm, systemClock } from '../clock';
import { AsyncScopes } from '../async-context';
import { Bearer, type NamedToken } from './bearer';
import { closeUnread } from './content';
import { TargetTimeoutError, WriteMisuseError } from './errors';
import type { Call, Target, Write } from './target';

/** The options of {@link FencedWriter.open}. They bound the opening, and no later write. */
export interface OpenOptions {
  /** Rejects with a `TimeoutError` after this long. No limit unless given. */
  timeoutMs?: number | undefined;
  /** Rejects with the signal's reason once it aborts. */
  signal?: AbortSignal | undefined;
}

/** What a write resolves to: its callback's result, or else the target's own. */
export type Written<Given, Output> = Given extends (tx: never) => infer Result
  ? Awaited<Result>
  : Output;

/** The writes whose callbacks are running. */
const callbacks = new AsyncScopes<{ readonly writer: object }>();

/** Writes to one target under one token. Its writes reach the target one at a time, in order. */
export class FencedWriter<Input, Output = void> {
  readonly #bearer: Bearer;
  readonly #write: Write<Input, Output>;
  #last: Promise<unknown> = Promise.resolve();

  private constructor(bearer: Bearer, write: Write<Input, Output>) {
    // `private` does not stop a caller in plain JavaScript.
    if (!(bearer instanceof Bearer)) {
      throw new TypeError('A writer is made by await FencedWriter.open(hold, target), not by new.');
    }
    this.#bearer = bearer;
    this.#write = write;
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
    const bearer = new Bearer(hold);
    if (typeof (target as { open?: unknown } | undefined)?.open !== 'function') {
      throw new TypeError(
        'target must be a Target, such as fileTarget(path) or postgresTarget(pool).',
      );
    }
    checkOptions('FencedWriter.open', options, ['timeoutMs', 'signal']);
    const { timeoutMs = Infinity, signal } = options;
    checkNumber('timeoutMs', timeoutMs, { min: 1 });
    checkSignal(signal);

    const opening = new AbortController();
    const alarm = new Alarm(systemClock, () => opening.abort(timedOut(timeoutMs)));
    alarm.ringBy(systemClock.now() + timeoutMs);
    const stopListening = signal && onAbort(signal, () => opening.abort(signal.reason));
    try {
      opening.signal.throwIfAborted();
      // Unlike a write, an opening can be left behind: all it can still do is raise the fence.
      const raise = (call: Call) => untilAborted(target.open(bearer.fence, call), call.signal);
      return new FencedWriter(bearer, await bearer.present(raise, opening));
    } finally {
      alarm.cancel();
      stopListening?.();
    }
  }

  /**
   * Applies `input` atomically with the check of the token, after this writer's earlier writes.
   * Rejects with `FencedError`, having changed nothing, once a later holder has opened the target;
   * with `LockLostError` once the hold is lost or released; and with `WriteUnknownError` where the
   * outcome cannot be told. A write that is known to have committed resolves, even after a loss.
   */
  async write<Given extends Input>(input: Given): Promise<Written<Given, Output>> {
    if (callbacks.enclosing().some(({ writer }) => writer === this)) {
      throw new WriteMisuseError(
        "write() was called inside the same writer's callback, where each would wait for the " +
          "other. Use the callback's tx instead.",
      );
    }
    // A stream that fails before it is read would crash the process. Reading it throws that error.
    if (input instanceof Readable) input.on('error', () => undefined);
    const written = this.#last.then(() => this.#send(input));
    this.#last = written.catch(() => closeUnread(input));
    return written as Promise<Written<Given, Output>>;
  }

  #send(input: Input): Promise<Output> {
    const send = () => this.#bearer.present((call) => this.#write(input, call));
    if (typeof input !== 'function') return send();
    const scope = { writer: this };
    return callbacks.run(scope, send).finally(() => callbacks.close(scope));
  }
}

function timedOut(timeoutMs: number): TargetTimeoutError {
  return new TargetTimeoutError(
    `The target did not open within ${timeoutMs} ms. It is slow or out of reach, or an older ` +
      'holder is still inside a write. Try again, or raise timeoutMs.',
  );
}
