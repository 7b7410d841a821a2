import { DROPPED, KINDS, type Operation, type OperationKind, type Outcome } from './operation';

/** An operation that has no outcome yet. */
export interface PendingOperation {
  readonly operation: Operation;
  readonly settle: (outcome: Outcome) => void;
  /** It was in a transaction that one operation spoiled, so it gets one to itself. */
  readonly alone: boolean;
}

/** The operations that go out as one transaction. */
export type Batch = readonly PendingOperation[];

export interface BatchLimits {
  readonly maxOperations: number;
  readonly maxWeight: number;
}

/** etcd's default `--max-txn-ops`, less one for the guard or a receipt. More has to be nested. */
export const FLAT_WEIGHT = 127;

export function weightOf(batch: Batch): number {
  return batch.reduce((sum, { operation }) => sum + operation.weight, 0);
}

/** The unsent operations of one lease, by kind and in order of arrival. */
export class Backlog {
  readonly #queues: Record<OperationKind, PendingOperation[]> = {
    release: [],
    delete: [],
    put: [],
    read: [],
  };

  get empty(): boolean {
    return KINDS.every((kind) => this.#queues[kind].length === 0);
  }

  push(pending: PendingOperation): void {
    this.#queues[pending.operation.kind].push(pending);
  }

  /** Puts operations back in front, in their order. */
  unshift(batch: Batch): void {
    for (const pending of batch.toReversed()) this.#queues[pending.operation.kind].unshift(pending);
  }

  /** Drops the operations that write a key on the lease. */
  dropLeaseWrites(): void {
    const { release, put } = this.#queues;
    for (const { settle } of [...release.splice(0), ...put.splice(0)]) settle(DROPPED);
  }

  /** Takes the operations that fit one transaction: at least one, if any is still wanted. */
  take({ maxOperations, maxWeight }: BatchLimits): Batch {
    const batch: PendingOperation[] = [];
    let total = 0;
    for (const kind of KINDS) {
      // Every member carries out a nested read, where one would do.
      const limit = kind === 'read' ? Math.min(maxWeight, FLAT_WEIGHT) : maxWeight;
      let taken = 0;
      for (const pending of this.#queues[kind]) {
        const weight = pending.alone ? Infinity : pending.operation.weight;
        if (batch.length > 0 && (total + weight > limit || batch.length >= maxOperations)) break;
        taken++;
        if (pending.operation.caller.running) {
          batch.push(pending);
          total += weight;
        } else {
          pending.settle(DROPPED);
        }
      }
      this.#queues[kind].splice(0, taken);
    }
    return batch;
  }
}
