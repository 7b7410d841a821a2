import type { EnqueueStrategy } from './operations';
import type { QueueView } from './reads';

/** A wrong guess costs a whole transaction, so it takes several transactions' worth of free locks. */
export const OPTIMISTIC_AFTER = 1024;

/** Notices when a client finds lock after lock free, so that it can stop reading their queues. */
export class EnqueueHistory {
  #freeInARow = 0;

  choose(usual: EnqueueStrategy): EnqueueStrategy {
    return this.#freeInARow >= OPTIMISTIC_AFTER ? 'optimistic' : usual;
  }

  /** `ahead` is undefined where the entry was not made. */
  record(ahead: QueueView | undefined): void {
    this.#freeInARow = ahead?.every((queue) => queue.length === 0) ? this.#freeInARow + 1 : 0;
  }
}
