import type { RequestOptions } from '../requests/deadline';
import type { Requester } from '../requests/requester';
import { FAILOVER_MS, failedAs, StoreError } from '../store/store';
import type { KeyValue, Read, TxnResult } from '../store/store';
import { Backlog, type Batch } from './backlog';
import type { BatchLease } from './batch-lease';
import { BatchSize } from './batch-size';
import { DROPPED, readOperation } from './operation';
import type { Operation, OperationCaller, Outcome } from './operation';
import { recover, settleUnrepeatable, unguardedOutcome } from './recovery';
import { hasPuts, settleApplied, toTransaction, type Transaction } from './transaction';

/** Renewals do not pass through here, so this is all that one can ever find ahead of it. */
const MAX_IN_FLIGHT = 4;

/** What some reads found, all at one revision. */
export interface Snapshot {
  readonly revision: number;
  /** One list for each read. */
  readonly found: readonly (readonly KeyValue[])[];
}

/** A read that belongs to no entry has no lease. */
type OptionalLease = BatchLease | undefined;

/** Sends the operations that arrive together as one transaction, and sees each to an outcome. */
export class Batcher {
  readonly #backlogs = new Map<OptionalLease, Backlog>();
  readonly #size = new BatchSize();
  #inFlight = 0;
  #flushScheduled = false;

  constructor(private readonly requester: Requester) {}

  /** Never rejects. A put or a release needs its lease. */
  submit(operation: Operation, lease?: BatchLease): Promise<Outcome> {
    return new Promise((settle) => {
      this.#backlogOf(lease).push({ operation, settle, alone: false });
      this.#scheduleFlush();
    });
  }

  /** Resolves to undefined where the caller has stopped waiting, or its lease ends in an outage. */
  async read(
    reads: readonly Read[],
    caller: OperationCaller,
    lease?: BatchLease,
  ): Promise<Snapshot | undefined> {
    const outcome = await this.submit(readOperation(reads, caller), lease);
    if (outcome.is === 'dropped' && outcome.refusal) throw outcome.refusal as Error;
    if (outcome.is !== 'applied') return undefined;
    return { revision: outcome.revision, found: outcome.results.map(({ kvs }) => kvs) };
  }

  /** Reads for a user's call, until that call's deadline. Rejects with a public error. */
  async query(reads: readonly Read[], options: RequestOptions = {}): Promise<Snapshot> {
    const snapshot = await this.requester.withDeadline(options, (deadline) =>
      this.read(reads, deadline),
    );
    // A read without a lease is dropped only once its deadline has rejected.
    return snapshot as Snapshot;
  }

  #backlogOf(lease: OptionalLease): Backlog {
    let backlog = this.#backlogs.get(lease);
    if (!backlog) this.#backlogs.set(lease, (backlog = new Backlog()));
    return backlog;
  }

  #resubmit(lease: OptionalLease, batch: Batch): void {
    if (batch.length > 0) this.#backlogOf(lease).unshift(batch);
  }

  #scheduleFlush(): void {
    if (this.#flushScheduled || this.#backlogs.size === 0) return;
    this.#flushScheduled = true;
    this.requester.clock.defer(() => this.#flush());
  }

  /** Leases take turns: one that has more to send goes to the end of the map, and is met again. */
  #flush(): void {
    this.#flushScheduled = false;
    for (const [lease, backlog] of this.#backlogs) {
      if (this.#inFlight >= MAX_IN_FLIGHT) return;
      if (lease && !lease.confirmValid()) backlog.dropLeaseWrites();
      const batch = backlog.take(this.#size);
      this.#backlogs.delete(lease);
      if (!backlog.empty) this.#backlogs.set(lease, backlog);
      if (batch.length > 0) void this.#send(lease, batch);
    }
  }

  async #send(lease: OptionalLease, batch: Batch): Promise<void> {
    const { requester } = this;
    const transaction = toTransaction(batch, lease);
    const sentAt = requester.outage.runningTime();
    this.#inFlight++;
    try {
      const failoverMs = lease?.failoverMs ?? FAILOVER_MS;
      const result = await requester.attempt((store) => store.txn(transaction.txn, failoverMs));
      this.#size.answered(batch, requester.outage.runningTime() - sentAt);
      for (const { receipt } of transaction.groups) if (receipt) lease?.receipts.recycle(receipt);
      if (lease?.guard.checkRejection(transaction.txn, result)) this.#resubmit(lease, batch);
      else this.#onAnswer(lease, transaction, result);
    } catch (error) {
      // Recovery keeps its place in flight, so an outage costs a few retries and no more.
      if (!failedAs(error, 'unanswered')) this.#onRefusal(lease, batch, transaction, error);
      else this.#resubmit(lease, await recover(requester, lease, transaction));
    }
    this.#inFlight--;
    this.#scheduleFlush();
  }

  #onAnswer(lease: OptionalLease, { groups }: Transaction, result: TxnResult): void {
    const { revision } = result;
    for (const [index, group] of groups.entries()) {
      const own = groups.length > 1 ? result.results[index] : result;
      if (own?.succeeded) {
        settleApplied(group, own, revision);
        continue;
      }
      const optimistic = group.members.filter(({ operation }) => operation.optimistic);
      const others = group.members.filter(({ operation }) => !operation.optimistic);
      for (const { settle } of optimistic) settle(DROPPED);
      if (optimistic.length > 0) this.#resubmit(lease, others);
      else this.#isolate(lease, others, { is: 'unmet', revision });
    }
  }

  #onRefusal(lease: OptionalLease, batch: Batch, transaction: Transaction, refusal: unknown): void {
    if (lease && failedAs(refusal, 'lease-gone')) {
      lease.onRevoked();
      this.#resubmit(lease, batch);
    } else if (lease && mayHaveApplied(refusal) && writesOnLease(batch, transaction)) {
      const ofPuts = hasPuts(batch) ? unguardedOutcome(lease, refusal) : DROPPED;
      this.#resubmit(lease, settleUnrepeatable(transaction, ofPuts));
    } else if (failedAs(refusal, 'too-large') && batch.length > 1) {
      this.#size.tooLarge(batch);
      this.#resubmit(lease, batch);
    } else {
      this.#isolate(lease, batch, { is: 'dropped', refusal });
    }
  }

  /** Gives the outcome to the operation that earned it, by first sending each one alone. */
  #isolate(lease: OptionalLease, batch: Batch, outcome: Outcome): void {
    if (batch.length === 1) return batch[0]?.settle(outcome);
    this.#resubmit(
      lease,
      batch.map((pending) => ({ ...pending, alone: true })),
    );
  }
}

/**
 * The write that crosses etcd's quota is applied, and reported as refused all the same. An error that
 * is not the store's, such as one in decoding the reply, says nothing of the outcome either.
 */
function mayHaveApplied(refusal: unknown): boolean {
  return failedAs(refusal, 'no-space') || !(refusal instanceof StoreError);
}

function writesOnLease(batch: Batch, { groups }: Transaction): boolean {
  return hasPuts(batch) || groups.some(({ receipt }) => receipt);
}
