import type { LockClient } from '../../lib';
import { contextOf } from '../../lib/locks/client';
import type { Op } from '../../lib/store/store';

/** What some clients have asked of etcd about locks. Renewals are left out. */
export interface Requests {
  transactions: number;
  /** The reads, puts and deletes in those transactions. */
  operations: number;
  watches: number;
}

/** Adds the client's requests to `counts` from now on. */
export function countRequests(client: LockClient, counts: Requests): LockClient {
  const { requester, keys } = contextOf(client);
  const { store } = requester;
  const inQueues = (ops: readonly Op[]): number =>
    ops.reduce((sum, op) => {
      if (op.op === 'txn') return sum + inQueues(op.success);
      return sum + Number(op.key.startsWith(keys.prefix) && !op.key.includes('%%/'));
    }, 0);
  const [txn, watch] = [store.txn.bind(store), store.watch.bind(store)];
  store.txn = (request, failoverMs) => {
    const operations = inQueues(request.success);
    counts.operations += operations;
    if (operations > 0) counts.transactions++;
    return txn(request, failoverMs);
  };
  store.watch = (request, hint) => (counts.watches++, watch(request, hint));
  return client;
}

export const noRequests = (): Requests => ({ transactions: 0, operations: 0, watches: 0 });
