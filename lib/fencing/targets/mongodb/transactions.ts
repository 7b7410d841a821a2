import type { ClientSession, MongoClient } from 'mongodb';
import { untilAborted } from '../../../abort';
import { FencedError, WriteUnknownError } from '../../../errors';
import { isFenced, TargetTimeoutError } from '../../errors';
import type { Call } from '../../target';
import { awaitReply } from '../reply';
import { conflicted, ruledOutCommit, wasAborted } from './failures';
import type { Fences, RaisedFence } from './fences';
import { SessionGuard } from './session-guard';
import { backOff } from './waiting';

type Callback = (session: ClientSession) => unknown;

const OPTIONS = {
  readPreference: 'primary',
  readConcern: { level: 'snapshot' },
  writeConcern: { w: 'majority' },
} as const;

/** The default of the server's `transactionLifetimeLimitSeconds`. */
const LIFETIME_MS = 60_000;

/** The writes of one writer, each in a transaction of its own. */
export class Transactions {
  readonly #client: MongoClient;
  readonly #fences: Fences;
  #fence: RaisedFence;
  /** The id of the session that the fence is likely to name already. */
  #announced: string | undefined;

  constructor(client: MongoClient, fences: Fences, fence: RaisedFence) {
    this.#client = client;
    this.#fences = fences;
    this.#fence = fence;
  }

  async run(callback: Callback, call: Call): Promise<unknown> {
    const { signal } = call;
    const session = this.#client.startSession({ causalConsistency: true });
    /** The library's latest step on the session, which must end before the session does. */
    let step: Promise<unknown> = Promise.resolve();
    let startedAt = Infinity;
    try {
      await untilAborted((step = this.#begin(session, signal)), signal);
      startedAt = performance.now();
      const value = await work(callback, session, call);
      await awaitReply((step = commit(session)), signal);
      return value;
    } catch (error) {
      if (!wasAborted(error)) throw error;
      throw await untilAborted(this.#explainAbort(error, performance.now() - startedAt), signal);
    } finally {
      // This rolls back what was not committed.
      const ended = step.catch(() => undefined).then(() => session.endSession());
      await untilAborted(ended, signal).catch(() => undefined);
    }
  }

  /** Starts a transaction that has the fence, after those of other writers with the same token. */
  async #begin(session: ClientSession, signal: AbortSignal): Promise<void> {
    const id = session.id?.id.toString('hex');
    for (let attempts = 0; ; attempts++) {
      signal.throwIfAborted();
      if (id !== this.#announced) await this.#fences.announce(this.#fence, session, signal);
      this.#announced = undefined;
      session.startTransaction(OPTIONS);
      const taken = await this.#fences.take(this.#fence, session).catch((error: unknown) => {
        if (!conflicted(error)) throw error;
      });
      if (taken) break;
      await session.abortTransaction();
      this.#fence = await this.#fences.recover(this.#fence, signal);
      if (attempts > 0) await backOff(2 ** attempts);
    }
    this.#announced = id;
  }

  /** The server's error does not say why it ended a transaction. */
  async #explainAbort(cause: unknown, ageMs: number): Promise<unknown> {
    const now = await this.#fences.check(this.#fence).catch((error: unknown) => error);
    if (isFenced(now)) return new FencedError(now.token, now.highest, { cause });
    if (ageMs < LIFETIME_MS) return cause;
    return new TargetTimeoutError(
      `MongoDB ended a fenced write that had lasted ${Math.round(ageMs / 1000)} s, and nothing was ` +
        "written. Split the write, or raise the server's transactionLifetimeLimitSeconds.",
      { cause },
    );
  }
}

async function work(callback: Callback, session: ClientSession, call: Call): Promise<unknown> {
  call.signal.throwIfAborted();
  const guard = new SessionGuard(session, call);
  try {
    const value = await untilAborted(callback(guard.session), call.signal);
    if (guard.misuse) throw guard.misuse;
    return value;
  } finally {
    guard.close();
  }
}

function commit(session: ClientSession): Promise<void> {
  return session.commitTransaction().catch((cause: unknown) => {
    if (ruledOutCommit(cause)) throw cause;
    throw new WriteUnknownError('the commit was not confirmed', { cause });
  });
}
