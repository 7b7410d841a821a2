import { untilAborted } from '../../abort';
import { FencedError, WriteUnknownError } from '../../errors';
import { fenceGone } from '../damage';
import { newId } from '../id';
import { narrowOwner } from '../owner';
import type { Call, Fence, Target } from '../target';
import { writeOnce, type ConditionalWrite } from '../write-once';
import { Backoff } from './backoff';
import { afterWrite, fateOf, hasChanged, headerSafeName, type FenceRecord } from './fence-record';
import type { Draft, Register, RegisterState } from './register';

/**
 * One writer's use of a register. It remembers the state that it last saw, so that a write needs no
 * read.
 */
class RegisterWriter<Input, State extends RegisterState> {
  readonly #register: Register<Input, State>;
  readonly #token: number;
  readonly #names: readonly string[];
  #seen: State | undefined;
  #lastWrite: string | undefined;

  constructor(register: Register<Input, State>, { names, token }: Fence) {
    this.#register = register;
    this.#token = token;
    this.#names = names.map(headerSafeName);
  }

  async open(signal: AbortSignal): Promise<void> {
    const backoff = new Backoff();
    let seen = await this.#load(signal);
    for (;;) {
      const before = seen.fence;
      const fence = this.#raised(before);
      // An equal token has shut out the lower ones already, whoever raised it.
      if (!hasChanged(before, fence)) return this.#register.opened?.(seen, fence, signal);
      try {
        const raised = await untilAborted(this.#register.raise(seen, fence, signal), signal);
        seen = this.#seen = raised ?? (await this.#load(signal));
      } catch (error) {
        await backoff.pause(signal);
        seen = await this.#load(signal);
        if (backoff.allow(this.#register.explain(error), hasChanged(before, seen.fence))) continue;
        throw error;
      }
      if (!hasChanged(before, seen.fence)) throw fenceGone(this.#register.where);
    }
  }

  async write(input: Input, call: Call): Promise<void> {
    const id = newId();
    const draft = await this.#prepare(input, id, call);
    let replaced: State;
    try {
      const seen = this.#seen ?? (await this.#load(call.signal));
      replaced = await writeOnce(this.#commitOf(draft, id, call.signal), seen);
    } catch (error) {
      this.#seen = undefined;
      // A write whose outcome is unknown may yet be applied, and then needs its draft.
      if (!(error instanceof WriteUnknownError)) await draft.discard?.();
      throw error;
    }
    this.#lastWrite = id;
    await this.#register.replaced?.(replaced);
  }

  async #prepare(input: Input, id: string, call: Call): Promise<Draft<State>> {
    const refresh = async () => {
      const seen = await this.#load(call.signal);
      return { seen, fence: afterWrite(this.#checked(seen), id, this.#lastWrite) };
    };
    try {
      return await this.#register.prepare(input, { ...call, token: this.#token, refresh });
    } catch (cause) {
      call.signal.throwIfAborted();
      if (cause instanceof FencedError) throw cause;
      // A successor's clean-up can break an upload. The caller then has to hear of the successor.
      const highest = (await this.#load(call.signal).catch(() => undefined))?.fence?.token ?? 0;
      throw highest > this.#token ? new FencedError(this.#token, highest, { cause }) : cause;
    }
  }

  #commitOf(draft: Draft<State>, id: string, signal: AbortSignal): ConditionalWrite<State> {
    const { where } = this.#register;
    const backoff = new Backoff();
    return {
      where,
      attempt: async (base) => {
        const fence = afterWrite(this.#checked(base), id, this.#lastWrite);
        signal.throwIfAborted();
        try {
          this.#seen = await untilAborted(draft.commit(base, fence, signal), signal);
          return undefined;
        } catch (error) {
          const failure = this.#register.explain(error);
          return {
            error,
            indeterminate: failure.indeterminate || signal.aborted,
            reread: () => backoff.pause(signal).then(() => this.#load(signal)),
            mayRetry: (rivalWon) => backoff.allow(failure, rivalWon),
          };
        }
      },
      fate: (base, now) => {
        if (!now.fence) throw fenceGone(where);
        return fateOf(id, this.#checked(base), now.fence);
      },
    };
  }

  async #load(signal: AbortSignal): Promise<State> {
    signal.throwIfAborted();
    return (this.#seen = await untilAborted(this.#register.load(signal), signal));
  }

  /** `fence` at this writer's token. Refuses the fence of another lock or of a higher token. */
  #raised(fence: FenceRecord | undefined): FenceRecord {
    const lock = narrowOwner(fence?.lock, this.#names);
    if (fence && fence.token > this.#token) throw new FencedError(this.#token, fence.token);
    return { format: 1, writes: [], ...fence, lock, token: this.#token };
  }

  /** The fence of a state, provided that it is still as high as `open` left it, and no higher. */
  #checked({ fence }: State): FenceRecord {
    const raised = this.#raised(fence);
    if (hasChanged(fence, raised)) throw fenceGone(this.#register.where);
    return raised;
  }
}

/** Fences a register by means of its compare-and-set. */
export function fenceRegister<Input, State extends RegisterState>(
  register: Register<Input, State>,
): Target<Input> {
  return {
    async open(fence, { signal }) {
      const writer = new RegisterWriter(register, fence);
      await writer.open(signal);
      return (input, call) => writer.write(input, call);
    },
  };
}
