// What becomes of the operations of a transaction that may or may not have been applied.
import { PROOF_OF_MAJORITY } from '../requests/majority';
import type { Requester } from '../requests/requester';
import { FAILOVER_MS, failedAs } from '../store/store';
import type { Batch, PendingOperation } from './backlog';
import type { BatchLease } from './batch-lease';
import { DROPPED, type Outcome } from './operation';
import { hasPuts, type Transaction } from './transaction';

/** No key is created after this, so a delete that is bounded by it is unconditional. */
const END_OF_TIME = Number.MAX_SAFE_INTEGER - 1;

/**
 * The outcome of puts where the guard cannot be written. Their keys are to be deleted whatever their
 * revision, which is safe only if those keys are never used again.
 */
export function unguardedOutcome(lease: BatchLease, refusal?: unknown): Outcome {
  lease.retire();
  return { is: 'indeterminate', revision: END_OF_TIME, refusal };
}

/** Writes the guard, after which no earlier put can apply. Resolves to the outcome of such puts. */
export async function shutOutLatePuts(requester: Requester, lease: BatchLease): Promise<Outcome> {
  try {
    const revision = await requester.retryWhile(
      (store) => lease.guard.write(store, lease),
      () => lease.confirmValid(),
    );
    return { is: 'indeterminate', revision };
  } catch (error) {
    if (failedAs(error, 'lease-gone')) lease.onRevoked();
    return lease.confirmValid() ? unguardedOutcome(lease) : DROPPED;
  }
}

/** Settles the puts and the releases, which cannot be repeated, and returns the other operations. */
export function settleUnrepeatable({ groups }: Transaction, ofPuts: Outcome): Batch {
  const repeatable: PendingOperation[] = [];
  for (const { members, receipt } of groups) {
    for (const pending of members) {
      const { kind } = pending.operation;
      if (kind === 'put') pending.settle(ofPuts);
      else if (kind === 'release') pending.settle({ is: 'unconfirmed', receipt });
      else repeatable.push(pending);
    }
  }
  return repeatable;
}

/** After a lost reply: waits until etcd answers again, and resolves to the operations to repeat. */
export async function recover(
  requester: Requester,
  lease: BatchLease | undefined,
  transaction: Transaction,
): Promise<Batch> {
  const batch = transaction.groups.flatMap(({ members }) => members);
  const wanted = () => lease?.confirmValid() ?? batch.some((each) => each.operation.caller.running);
  let ofPuts = DROPPED;
  if (lease && hasPuts(batch)) {
    ofPuts = await shutOutLatePuts(requester, lease);
  } else if (wanted()) {
    await requester
      .retryWhile((store) => store.txn(PROOF_OF_MAJORITY, lease?.failoverMs ?? FAILOVER_MS), wanted)
      .catch(() => undefined); // The operations will meet the same refusal themselves.
  }
  const repeatable = settleUnrepeatable(transaction, ofPuts);
  if (!wanted()) {
    for (const { settle } of repeatable) settle(DROPPED);
    return [];
  }
  for (const { operation } of batch) {
    const purpose = operation.kind === 'put' ? 'join the queue' : 'make this read';
    operation.caller.attemptFailed?.(`it answered other requests, but none to ${purpose}`);
  }
  return repeatable;
}
