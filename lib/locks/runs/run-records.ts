import type { Queues } from '../../queue/queues';
import type { RequestOptions } from '../../requests/deadline';
import { absent, createdAt } from '../../store/compares';
import { failedAs } from '../../store/store';
import type { Compare, KeyValue, LeaseId, Read, Store, Txn, TxnResult } from '../../store/store';
import { attemptRecordOf, serialize } from './record-formats';
import type { AttemptRecord, SuccessRecord } from './record-formats';
import { RecordLeases } from './record-leases';

/**
 * The two keys of a run. It has succeeded for as long as the first exists, whatever its value, and
 * release 0.1 reads no other. So all else that is known of a run is under the second.
 */
export interface RunKeys {
  readonly success: string;
  readonly attempt: string;
}

/** What a read of a run's keys found. */
export interface RunStatus {
  readonly succeeded: boolean;
  readonly attempt: AttemptRecord | undefined;
  /** The mod revision of the attempt's key, or zero where there is none. */
  readonly revision: number;
}

export const NO_RECORD: RunStatus = { succeeded: false, attempt: undefined, revision: 0 };

/** The entry on whose existence a write is conditional. */
interface HeldEntry {
  readonly keys: readonly string[];
  readonly token: number;
}

export interface UpdateOptions extends RequestOptions {
  readonly keepMs: number;
  readonly hold?: HeldEntry;
}

/** Gives the record that is to replace this one, or undefined to leave it. */
export type RecordChange = (record: AttemptRecord | undefined) => AttemptRecord | undefined;

export const readsOf = ({ success, attempt }: RunKeys): Read[] => [
  { op: 'read', key: success },
  { op: 'read', key: attempt },
];

/** The key was last written at exactly this revision, or for zero, is absent. */
export function modifiedAt(key: string, revision: number): Compare {
  return { key, revision: 'mod', is: '=', value: revision };
}

function statusOf(success: KeyValue | undefined, attempt: KeyValue | undefined): RunStatus {
  const revision = attempt?.modRevision ?? 0;
  return { succeeded: success !== undefined, attempt: attemptRecordOf(attempt), revision };
}

function stillHeld(hold: HeldEntry | undefined): Compare[] {
  return hold?.keys.map((key) => createdAt(key, hold.token)) ?? [];
}

/** Reads and writes the records of runs. */
export class RunRecords {
  readonly #leases: RecordLeases;

  constructor(private readonly queues: Queues) {
    this.#leases = new RecordLeases(queues.clock, queues.keys);
  }

  /** `names` are those of the lock that makes the run, which can be fewer than its hold's. */
  keysOf(names: readonly string[], runId: string): RunKeys {
    const { keys } = this.queues;
    return {
      success: keys.internal('once', ...names, runId),
      attempt: keys.internal('once-attempt', ...names, runId),
    };
  }

  async read(run: RunKeys, options: RequestOptions): Promise<RunStatus> {
    const { found } = await this.queues.batcher.query(readsOf(run), options);
    return statusOf(found[0]?.[0], found[1]?.[0]);
  }

  /**
   * Changes the attempt's record by compare-and-set, starting from what is `known` of it. Writes
   * nothing where the run has succeeded, or where the entry of `hold` is no longer in etcd.
   */
  async update(
    run: RunKeys,
    known: RunStatus,
    change: RecordChange,
    { hold, keepMs, ...options }: UpdateOptions,
  ): Promise<{ written: boolean; status: RunStatus }> {
    for (let status = known; ;) {
      const attempt = status.succeeded ? undefined : change(status.attempt);
      if (!attempt) return { written: false, status };
      const value = serialize(attempt);
      const unchanged = [absent({ key: run.success }), modifiedAt(run.attempt, status.revision)];
      const { succeeded, revision, results } = await this.#commit(keepMs, options, (lease) => ({
        when: [...stillHeld(hold), ...unchanged],
        success: [{ op: 'put', key: run.attempt, value, lease }],
        failure: readsOf(run),
      }));
      if (succeeded) return { written: true, status: { succeeded: false, attempt, revision } };
      const [successRow, attemptRow] = results.map(({ kvs }) => kvs[0]);
      const found = statusOf(successRow, attemptRow);
      if (found.revision === status.revision) return { written: false, status: found };
      // A request whose reply was lost may have written it.
      if (attemptRow?.value === value) return { written: true, status: found };
      status = found;
    }
  }

  /** Resolves to false, having written nothing, where the entry is no longer in etcd. */
  async addSuccess(
    run: RunKeys,
    record: SuccessRecord,
    hold: HeldEntry,
    keepMs: number,
  ): Promise<boolean> {
    const value = serialize(record);
    const { succeeded, results } = await this.#commit(keepMs, {}, (lease) => ({
      when: stillHeld(hold),
      success: [
        { op: 'put', key: run.success, value, lease },
        { op: 'delete', key: run.attempt },
      ],
      failure: [{ op: 'read', key: run.success }],
    }));
    // A request whose reply was lost may have written it while the entry was still there.
    return succeeded || results[0]?.kvs[0]?.value === value;
  }

  /** Sends a transaction that is safe to repeat, with a lease that lasts `keepMs`. */
  #commit(
    keepMs: number,
    options: RequestOptions,
    txnOn: (lease: LeaseId | undefined) => Txn,
  ): Promise<TxnResult> {
    const { requester } = this.queues;
    const request = async (store: Store, failoverMs: number) => {
      const send = async () => store.txn(txnOn(await this.#leases.take(store, keepMs)), failoverMs);
      try {
        return await send();
      } catch (error) {
        if (!failedAs(error, 'lease-gone')) throw error;
        this.#leases.forget(keepMs);
        return await send();
      }
    };
    return requester.withDeadline(options, (deadline) => requester.retryUntil(deadline, request));
  }
}
