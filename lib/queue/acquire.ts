import { toPublicError } from '../requests/public-errors';
import type { Entry } from './entry';
import type { Queues } from './queues';
import type { AcquireRequest } from './request';
import { Waiter } from './waiter';

/**
 * The protocol, from the call to the grant. Every public form of acquiring comes through here.
 *
 * @param makeHold - Takes over the entry that was granted, with no turn of the event loop between.
 */
export async function acquire<Hold>(
  queues: Queues,
  request: AcquireRequest,
  makeHold: (entry: Entry, token: number) => Hold,
): Promise<Hold> {
  queues.throwIfClosing();
  const waiter = new Waiter(queues, request);
  try {
    await waiter.admit();
    for (;;) {
      const entry = await waiter.newEntry();
      let standing = await waiter.enqueue(entry);

      for (let queued = false; standing.is === 'blocked' || standing.is === 'undecided';) {
        if (standing.is === 'blocked') {
          const changed = waiter.waitForChange(entry, standing.obstacles);
          if (!queued && entry.token !== undefined) request.onQueued?.(entry.token);
          queued = true;
          await changed;
        }
        standing = await waiter.readQueues(entry);
      }

      const token = standing.is === 'clear' ? waiter.takeGrant(entry) : undefined;
      if (token !== undefined) return makeHold(entry, token);
      // The entry was not made, was removed, or has lost its lease. A new one joins at the back.
    }
  } catch (error) {
    throw toPublicError(queues.requester.store.hosts, error);
  } finally {
    waiter.end();
  }
}
