import type { ClientSession } from 'mongodb';
import { WriteMisuseError } from '../../errors';
import type { Call } from '../../target';

const ENDS_TRANSACTION: readonly (string | symbol)[] = [
  'abortTransaction',
  'commitTransaction',
  'endSession',
  'startTransaction',
  'withTransaction',
] satisfies (keyof ClientSession)[];

/**
 * The session as a callback gets it. The driver sends an operation outside any transaction once the
 * session's has ended, so this one cannot end it, and counts as ended itself before the real one does.
 */
export class SessionGuard {
  readonly session: ClientSession;
  /** Set where the callback tried to end the transaction, even if it caught the error. */
  misuse: WriteMisuseError | undefined;
  #closed = false;

  constructor(real: ClientSession, { signal, progress }: Call) {
    this.session = new Proxy(real, {
      get: (_, property, receiver): unknown => {
        // The driver reads this just before it sends each command.
        if (property === 'hasEnded') return this.#closed || signal.aborted;
        if (ENDS_TRANSACTION.includes(property)) return () => this.#refuse(String(property));
        // The driver calls this with each reply.
        if (property === 'advanceOperationTime' && !this.#closed) progress();
        return Reflect.get(real, property, receiver);
      },
    });
  }

  /** Has the driver refuse every operation that it has not yet sent. */
  close(): void {
    this.#closed = true;
  }

  #refuse(method: string): never {
    throw (this.misuse = new WriteMisuseError(
      `session.${method}() is not allowed in a fenced write, which is a transaction already. ` +
        'Nothing was written. Return from the callback to commit, or throw to roll back.',
    ));
  }
}
