import type { Compare, Op, Result, Txn } from '../store/store';
import { FLAT_WEIGHT, weightOf, type Batch, type PendingOperation } from './backlog';
import type { BatchLease } from './batch-lease';
import type { Receipt } from './receipts';

/** Each nested transaction may be as large as etcd's limit, less their number. */
const GROUP_WEIGHT = 120;

/** Operations that are applied together or not at all. */
export interface Group {
  readonly members: Batch;
  readonly when: readonly Compare[];
  readonly success: readonly Op[];
  /** For each member, where its results end among those of `success`. */
  readonly ends: readonly number[];
  /** Where the group has a release. */
  readonly receipt: Receipt | undefined;
}

/** A batch, as it is sent. */
export interface Transaction {
  readonly txn: Txn;
  readonly groups: readonly Group[];
}

/** As few groups as etcd's limit allows, since each nested transaction costs it more. */
function split(batch: Batch): Batch[] {
  if (batch.length === 1 || weightOf(batch) <= FLAT_WEIGHT) return [batch];
  const groups: PendingOperation[][] = [];
  let group: PendingOperation[] = [];
  let room = 0;
  for (const pending of batch) {
    if (pending.operation.weight > room) {
      groups.push((group = []));
      room = GROUP_WEIGHT;
    }
    group.push(pending);
    room -= pending.operation.weight;
  }
  return groups;
}

function toGroup(members: Batch, lease: BatchLease | undefined): Group {
  const when: Compare[] = [];
  const success: Op[] = [];
  const ends = members.map(({ operation }) => {
    for (const compare of operation.when) when.push(compare);
    for (const op of operation.ops(lease?.id)) success.push(op);
    return success.length;
  });
  // Releases come first in a batch.
  const receipt = members[0]?.operation.kind === 'release' ? lease?.receipts.issue() : undefined;
  if (receipt)
    success.push({ op: 'put', key: receipt.key, value: receipt.value, lease: lease?.id });
  return { members, when, success, ends, receipt };
}

export function hasPuts(batch: Batch): boolean {
  return batch.some(({ operation }) => operation.kind === 'put');
}

/** One group is the transaction itself, and several are nested in it. Puts bring the guard. */
export function toTransaction(batch: Batch, lease: BatchLease | undefined): Transaction {
  const groups = split(batch).map((members) => toGroup(members, lease));
  const { when, success } = (groups.length === 1 && groups[0]) || {
    when: [],
    success: groups.map(({ when, success }): Op => ({ op: 'txn', when, success, failure: [] })),
  };
  const txn =
    lease && hasPuts(batch) ? lease.guard.protect(when, success) : { when, success, failure: [] };
  return { txn, groups };
}

/** Gives each member of a group that was applied the results of its own operations. */
export function settleApplied({ members, ends }: Group, result: Result, revision: number): void {
  members.forEach(({ settle }, index) => {
    settle({
      is: 'applied',
      revision,
      results: result.results.slice(ends[index - 1], ends[index]),
    });
  });
}
