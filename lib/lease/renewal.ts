import { PROOF_OF_MAJORITY } from '../requests/majority';
import { StoreError, type Compare, type LeaseId, type Store } from '../store/store';

export type Renewal =
  /** Each lease has its whole TTL from when the renewal was sent. */
  | { readonly is: 'renewed'; readonly term: number }
  /** etcd no longer has one of the leases, or the condition did not hold. */
  | { readonly is: 'gone' };

/**
 * Makes one attempt to renew leases. Where it does not count, it rejects as unanswered.
 *
 * A keepalive does not go through etcd's log, so a leader that has been cut off or replaced still
 * acknowledges it. A transaction is therefore sent with it. If that commits in the keepalive's term,
 * no later leader had been elected when the two were sent, and one that is elected afterwards starts
 * every lease afresh.
 *
 * @param when - What must still hold after the keepalive, which costs a second round trip.
 */
export async function renew(
  store: Store,
  leases: readonly LeaseId[],
  failoverMs: number,
  when?: readonly Compare[],
): Promise<Renewal> {
  const acknowledged = Promise.all(leases.map((lease) => store.keepAlive(lease, failoverMs)));
  if (when) await acknowledged;
  const [keepAlives, proof] = await Promise.all([
    acknowledged,
    store.txn(when ? { ...PROOF_OF_MAJORITY, when } : PROOF_OF_MAJORITY, failoverMs),
  ]);
  if (!proof.succeeded) return { is: 'gone' };
  // An old leader that has just woken knows of no lease that was granted since, so etcd is asked again.
  const unknown = leases.filter((_, index) => !keepAlives[index]);
  const again = await Promise.all(unknown.map((lease) => store.keepAlive(lease, failoverMs)));
  if (again.includes(undefined)) return { is: 'gone' };
  if (keepAlives.some((keepAlive) => keepAlive?.term !== proof.term)) {
    throw new StoreError('unanswered', 'its leader changed during a renewal');
  }
  return { is: 'renewed', term: proof.term };
}

/** Every etcd lease that may carry a key: the current one, and any that it is replacing. */
export type LeaseIds = readonly [current: LeaseId, ...previous: LeaseId[]];

/**
 * One attempt to renew all of `ids`, which counts as long as the current lease exists.
 *
 * @param onPreviousGone - Called where only a previous lease has gone, with the keys left on it.
 */
export async function renewCurrent(
  store: Store,
  ids: LeaseIds,
  failoverMs: number,
  onPreviousGone?: () => void,
): Promise<Renewal> {
  const renewal = await renew(store, ids, failoverMs);
  if (renewal.is === 'renewed' || ids.length === 1) return renewal;
  const ofCurrent = await renew(store, [ids[0]], failoverMs);
  if (ofCurrent.is === 'renewed') onPreviousGone?.();
  return ofCurrent;
}
