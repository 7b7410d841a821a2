import type { LockLostError } from '../errors';
import { LinkedList } from '../linked-list';

/** Those who want to know how a hold ends. */
export class EndListeners {
  /** Each is called with the loss, or with undefined after a clean release. */
  #ofEnd: ((loss: LockLostError | undefined) => void)[] | undefined;
  readonly #ofLoss = new LinkedList<(loss: LockLostError) => void>();

  /** Whether a callback or a step is running under the hold, and must be told of its loss. */
  get awaitsLoss(): boolean {
    return this.#ofLoss.first !== undefined;
  }

  /** Returns how to stop listening. */
  onLoss(callback: (loss: LockLostError) => void): () => void {
    const node = this.#ofLoss.push(callback);
    return () => this.#ofLoss.remove(node);
  }

  whenEnded(): Promise<void> {
    return new Promise((resolve, reject) => {
      (this.#ofEnd ??= []).push((loss) => (loss ? reject(loss) : resolve()));
    });
  }

  /** @param loss - Undefined after a clean release. */
  tell(loss: LockLostError | undefined): void {
    if (loss) for (const listener of this.#ofLoss.toArray()) listener(loss);
    for (const listener of this.#ofEnd ?? []) listener(loss);
  }
}
