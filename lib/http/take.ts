import { revokeWithin, type Lease } from '../lease/lease';
import { LeasePool } from '../lease/pool';
import type { ClientContext } from '../locks/client-context';
import { Batcher } from '../queue/batcher';
import { encodeLabel, EXCLUSIVE } from '../queue/claim';
import { FAILOVER_MS } from '../store/store';

export interface Wish {
  readonly name: string;
  readonly holder: string;
  readonly seconds: number;
  /** Zero tries once. */
  readonly waitMs: number;
  readonly signal: AbortSignal;
}

interface Taken {
  readonly token: number;
  readonly lease: Lease;
}

/**
 * Revokes leases in the background, which also shuts out any join that is still on its way. A
 * client that is closing gives that a moment, as it does for its own leases.
 */
export function discard(core: ClientContext, leases: readonly Lease[]): void {
  if (leases.length === 0) return;
  core.keepOpen();
  for (const lease of leases) lease.forget();
  void revokeWithin(core.requester.clock, FAILOVER_MS, leases).then(() => core.letClose());
}

/**
 * Queues as any other caller does, but on a lease of its own. The client renews that lease during
 * the wait, and forgets it at the grant.
 */
export function take(
  core: ClientContext,
  { name, holder, seconds, waitMs, signal }: Wish,
): Promise<Taken> {
  const pool = new LeasePool(core.queues, seconds * 1000);
  const discardAll = () => {
    discard(core, [...pool.leases]);
    pool.leases.clear();
  };
  return new Promise((resolve, reject) => {
    core.queues.request({
      name,
      names: [name],
      claim: EXCLUSIVE,
      holder,
      leases: pool,
      // Alone on its lease, the entry can share no transaction, so it waits for none.
      route: { batcher: new Batcher(core.requester), watches: core.queues.watches },
      timeoutMs: waitMs,
      signal,
      startedAt: core.requester.clock.now(),
      label: ({ timing }) =>
        encodeLabel({
          holder,
          claim: EXCLUSIVE,
          queuedAt: Date.now(),
          seconds: timing.ttlMs / 1000,
        }),
      queued: () => undefined,
      granted({ token, lease }) {
        lease.forget();
        pool.leases.delete(lease);
        discardAll();
        resolve({ token, lease });
      },
      failed(error) {
        discardAll();
        // A lease that was asked for may be on its way yet.
        pool.afterGrant(discardAll);
        reject(error);
      },
    });
  });
}
