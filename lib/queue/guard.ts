import type { Lease } from '../lease/lease';
import { failedAs, type Store } from '../store/store';
import { DROPPED, type Outcome } from './batch';
import { guarded, guardRevisionIn } from './transaction';

/** No key is created after this, so a delete that is bounded by it is unconditional. */
const END_OF_TIME = Number.MAX_SAFE_INTEGER - 1;

async function writeGuard(store: Store, lease: Lease): Promise<number> {
  const put = { op: 'put', key: lease.guardKey, value: '', lease: lease.id } as const;
  for (;;) {
    const result = await store.txn(guarded(lease, [], [put]), lease.timing.callTimeoutMs);
    lease.guardRevision = result.succeeded ? result.revision : guardRevisionIn(result);
    if (result.succeeded) return result.revision;
  }
}

/**
 * The outcome of a join that cannot be fenced. Its keys are deleted whatever their revision, which
 * is safe only if their slots are never used again.
 */
export function unfenced(lease: Lease, refusal?: unknown): Outcome {
  lease.retire();
  return { is: 'doubtful', revision: END_OF_TIME, refusal };
}

/**
 * The outcome of joins that got no answer. One could still be applied at any time, and on a shared
 * lease its entry would block the lock for as long as this process lives. Every join is conditional
 * on the guard, so none that was sent before the guard is written can apply afterwards.
 */
export async function fenceJoins(lease: Lease): Promise<Outcome> {
  try {
    const revision = await lease.context.link.retryWhile(
      (store) => writeGuard(store, lease),
      () => lease.valid(),
    );
    return { is: 'doubtful', revision };
  } catch (error) {
    if (failedAs(error, 'lease-gone') && lease.valid()) lease.end('revoked');
    return lease.valid() ? unfenced(lease) : DROPPED;
  }
}
