import { LockClusterError, quote } from '../errors';
import type { ClientContext } from '../locks/client-context';
import { deserialize, serialize } from '../locks/runs/record-formats';
import { modifiedAt } from '../locks/runs/run-records';
import type { RequestOptions } from '../requests/deadline';
import type { KeyValue, Txn } from '../store/store';

/** What a read of the key found. Where the key is absent, there is no value and the revisions are zero. */
export interface Version<T> {
  readonly value: T | undefined;
  readonly createRevision: number;
  readonly modRevision: number;
}

/** A record under one key that never lapses, and that replicas change by compare-and-set. */
export class StoredValue<T extends object> {
  constructor(
    private readonly context: ClientContext,
    private readonly key: string,
  ) {}

  async read(options: RequestOptions): Promise<Version<T>> {
    const { key } = this;
    const { found } = await this.context.queues.batcher.query([{ op: 'read', key }], options);
    return this.#versionOf(found[0]?.[0]);
  }

  /**
   * Resolves to the new version, or to undefined where the key has changed since `version`. A request
   * whose reply was lost may have made that change, so the caller must read again.
   */
  async replace(
    version: Version<T>,
    value: T,
    options: RequestOptions,
  ): Promise<Version<T> | undefined> {
    const { key } = this;
    const { requester } = this.context;
    const txn: Txn = {
      when: [modifiedAt(key, version.modRevision)],
      success: [{ op: 'put', key, value: serialize(value) }],
      failure: [],
    };
    const { succeeded, revision } = await requester.withDeadline(options, (deadline) =>
      requester.retryUntil(deadline, (store, failoverMs) => store.txn(txn, failoverMs)),
    );
    if (!succeeded) return undefined;
    return { value, createRevision: version.createRevision || revision, modRevision: revision };
  }

  #versionOf(row: KeyValue | undefined): Version<T> {
    if (!row) return { value: undefined, createRevision: 0, modRevision: 0 };
    const value = deserialize(row) as T | undefined;
    if (!value) {
      throw new LockClusterError(
        `The key ${quote(this.key)} is not in a format that this release knows. Upgrade ` +
          'etcd-fenced-lock, or delete the key if it is damaged.',
      );
    }
    return { value, createRevision: row.createRevision, modRevision: row.modRevision };
  }
}
