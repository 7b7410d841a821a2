import type { Lease } from '../lease/lease';
import { PROOF_OF_MAJORITY } from '../lease/renewal';
import type { Requester } from '../requests/requester';
import { FAILOVER_MS, failedAs, type Read, type TxnResult } from '../store/store';
import { DROPPED, isJoin, KINDS, MAX_WEIGHT, takeBatch, weightOf } from './batch';
import type { Backlog, Job, Outcome, Part } from './batch';
import { fenceJoins, unfenced } from './guard';
import { readPart, viewOf, type View } from './parts';
import { groupsOf, guardRevisionIn, settleApplied, toTxn, type Group } from './transaction';

/** Renewals do not pass through here, so this is all that one can ever find ahead of it. */
const MAX_IN_FLIGHT = 4;

/** What some reads showed, all at one revision. */
interface Snapshot {
  readonly revision: number;
  readonly view: View;
}

/** The unsent jobs of one lease. A put on a lost lease fails its whole transaction. */
interface Lane {
  readonly lease: Lease | undefined;
  readonly backlog: Backlog;
}

/** Sends the parts that arrive together as one transaction, and sees each to an outcome. */
export class Batcher {
  readonly #link: Requester;
  readonly #lanes = new Map<Lease | undefined, Lane>();
  #maxWeight = MAX_WEIGHT;
  #inFlight = 0;
  #scheduled = false;

  constructor(link: Requester) {
    this.#link = link;
  }

  /** Calls `settle`, which must not throw, once and later. Only a read may go without a lease. */
  submit(lease: Lease | undefined, part: Part, settle: (outcome: Outcome) => void): void {
    this.#laneOf(lease).backlog[part.kind].push({ part, settle, repeated: false, alone: false });
    this.#schedule();
  }

  /** Resolves to undefined once it is no longer `wanted`, or where its lease ends in an outage. */
  async read(
    reads: readonly Read[],
    wanted: () => boolean,
    lease?: Lease,
  ): Promise<Snapshot | undefined> {
    const part = readPart(reads, wanted);
    const outcome = await new Promise<Outcome>((settle) => this.submit(lease, part, settle));
    if (outcome.is === 'dropped' && outcome.refusal) throw outcome.refusal as Error;
    if (outcome.is !== 'applied') return undefined;
    return { revision: outcome.revision, view: viewOf(outcome.results) };
  }

  #laneOf(lease: Lease | undefined): Lane {
    let lane = this.#lanes.get(lease);
    if (!lane)
      this.#lanes.set(lease, (lane = { lease, backlog: { leave: [], join: [], read: [] } }));
    return lane;
  }

  #resubmit(lease: Lease | undefined, jobs: readonly Job[]): void {
    for (const job of jobs.toReversed()) this.#laneOf(lease).backlog[job.part.kind].unshift(job);
  }

  #schedule(): void {
    if (this.#scheduled || this.#lanes.size === 0) return;
    this.#scheduled = true;
    this.#link.clock.defer(() => this.#flush());
  }

  /** Lanes take turns: one that has more to send goes to the back, and is met again there. */
  #flush(): void {
    this.#scheduled = false;
    for (const lane of this.#lanes.values()) {
      if (this.#inFlight >= MAX_IN_FLIGHT) return;
      const { lease, backlog } = lane;
      if (lease?.valid() === false) {
        for (const job of backlog.join.splice(0)) job.settle(DROPPED);
      }
      const batch = takeBatch(backlog, this.#maxWeight);
      this.#lanes.delete(lease);
      if (KINDS.some((kind) => backlog[kind].length > 0)) this.#lanes.set(lease, lane);
      if (batch.length > 0) void this.#send(lease, batch);
    }
  }

  async #send(lease: Lease | undefined, batch: readonly Job[]): Promise<void> {
    this.#inFlight++;
    const groups = groupsOf(batch);
    const txn = toTxn(groups, lease);
    const guardRevision = lease?.guardRevision;
    try {
      const result = await this.#link.attempt((store) => store.txn(txn, timeoutOf(lease)));
      const refused = !result.succeeded && txn.failure.length > 0;
      if (lease && refused && guardRevisionIn(result) !== guardRevision) {
        lease.guardRevision = guardRevisionIn(result);
        this.#resubmit(lease, batch);
      } else {
        this.#answered(lease, groups, result);
      }
    } catch (error) {
      // Recovery keeps its place in flight, so an outage costs a few retries and no more.
      if (failedAs(error, 'unanswered')) await this.#recover(lease, batch);
      else this.#refused(lease, batch, error);
    }
    this.#inFlight--;
    this.#schedule();
  }

  #answered(lease: Lease | undefined, groups: readonly Group[], result: TxnResult): void {
    const { revision } = result;
    for (const [index, group] of groups.entries()) {
      const own = groups.length > 1 ? result.results[index] : result;
      if (own?.succeeded) settleApplied(group, own, revision);
      else if (group.some(isHopeful)) this.#resubmit(lease, splitOff(group, isHopeful, DROPPED));
      else this.#isolate(lease, group, { is: 'unmet', revision, repeated: group.some(isRepeated) });
    }
  }

  /** Gives the outcome to the job that earned it, by first sending each one alone. */
  #isolate(lease: Lease | undefined, batch: readonly Job[], outcome: Outcome): void {
    if (batch.length === 1) return batch[0]?.settle(outcome);
    for (const job of batch) job.alone = true;
    this.#resubmit(lease, batch);
  }

  #refused(lease: Lease | undefined, batch: readonly Job[], error: unknown): void {
    if (lease && failedAs(error, 'lease-gone')) {
      if (lease.valid()) lease.end('revoked');
      this.#resubmit(lease, batch);
    } else if (lease && failedAs(error, 'no-space') && batch.some(isJoin)) {
      // The write that crosses the quota is applied and refused at once.
      this.#resubmit(lease, splitOffJoins(batch, unfenced(lease, error)));
    } else if (failedAs(error, 'too-large') && batch.length > 1) {
      this.#maxWeight = Math.min(this.#maxWeight, weightOf(batch) >> 1);
      this.#resubmit(lease, batch);
    } else {
      this.#isolate(lease, batch, { is: 'dropped', refusal: error });
    }
  }

  /** Waits until etcd answers again. Leaves and reads are safe to repeat; joins are not. */
  async #recover(lease: Lease | undefined, batch: readonly Job[]): Promise<void> {
    const wanted = () => lease?.valid() ?? batch.some((job) => job.part.wanted());
    let outcome = DROPPED;
    if (lease && batch.some(isJoin)) {
      outcome = await fenceJoins(lease);
    } else if (wanted()) {
      await this.#link
        .retryWhile((store) => store.txn(PROOF_OF_MAJORITY, timeoutOf(lease)), wanted)
        .catch(() => undefined); // The jobs will meet the same refusal themselves.
    }
    const rest = splitOffJoins(batch, outcome);
    if (wanted()) this.#resubmit(lease, rest);
    else for (const job of rest) job.settle(DROPPED);
  }
}

function timeoutOf(lease: Lease | undefined): number {
  return lease?.timing.callTimeoutMs ?? FAILOVER_MS;
}

function isRepeated(job: Job): boolean {
  return job.repeated;
}

function isHopeful(job: Job): boolean {
  return job.part.hopeful;
}

/** Settles the jobs that are `picked`, and returns the others. */
function splitOff(batch: readonly Job[], picked: (job: Job) => boolean, outcome: Outcome): Job[] {
  for (const job of batch) if (picked(job)) job.settle(outcome);
  return batch.filter((job) => !picked(job));
}

/** Settles the joins of a batch that may have been applied, and returns the jobs to repeat. */
function splitOffJoins(batch: readonly Job[], outcome: Outcome): Job[] {
  for (const job of batch) job.repeated = true;
  return splitOff(batch, isJoin, outcome);
}
