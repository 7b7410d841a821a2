/** A lease's id, in decimal: ids pass 2^53. */
export type LeaseId = string;

/** One key, or with `end` every key from `key` up to but not including `end`, in UTF-8 order. */
export interface KeyRange {
  readonly key: string;
  readonly end?: string | undefined;
}

/**
 * A condition on the create or mod revision of every key in a span. An absent key, and an empty
 * span, compare as revision 0.
 */
export interface Compare extends KeyRange {
  readonly revision: 'create' | 'mod';
  readonly is: '=' | '<';
  readonly value: number;
}

export interface Put {
  readonly op: 'put';
  readonly key: string;
  readonly value: string | Uint8Array;
  readonly lease?: LeaseId | undefined;
}

export interface Delete {
  readonly op: 'delete';
  readonly key: string;
}

export interface Read extends KeyRange {
  readonly op: 'read';
  /** By key unless given; otherwise by create revision. */
  readonly order?: 'oldest' | 'newest' | undefined;
  /** Leaves out keys that were created after this revision. */
  readonly maxCreateRevision?: number | undefined;
  readonly limit?: number | undefined;
}

/**
 * A transaction. Every compare, nested ones included, sees the state before it; a read sees the
 * writes that precede it. All its writes share one revision, and it may write a key only once.
 */
export interface Txn {
  readonly when: readonly Compare[];
  readonly success: readonly Op[];
  readonly failure: readonly Op[];
}

export type Op = Put | Delete | Read | (Txn & { readonly op: 'txn' });

export interface KeyValue {
  readonly key: string;
  readonly value: string;
  readonly createRevision: number;
  readonly modRevision: number;
  /** `'0'` for a key without a lease. */
  readonly lease: LeaseId;
}

/** What one operation gave. The fields that do not apply to it are empty, zero or true. */
export interface Result {
  /** Of a read. */
  readonly kvs: readonly KeyValue[];
  /** Of a delete: how many keys it removed. */
  readonly deleted: number;
  /** Of a transaction: whether its compares held. */
  readonly succeeded: boolean;
  /** Of a transaction: one for each operation of the branch that ran. */
  readonly results: readonly Result[];
}

export interface TxnResult extends Result {
  /** The store's revision after the transaction. One that changes nothing leaves it as it was. */
  readonly revision: number;
  /** The Raft term of the member that answered. It rises with each election. */
  readonly term: number;
}

export interface GrantedLease {
  readonly id: LeaseId;
  /** It can be longer than was asked for. */
  readonly ttlSeconds: number;
  /** The Raft term of the member that answered. */
  readonly term: number;
}

export interface KeepAliveResult {
  /** The Raft term of the member that answered. */
  readonly term: number;
}

export interface LeaseState {
  /** The TTL that the lease was granted with. */
  readonly ttlSeconds: number;
  readonly remainingSeconds: number;
  readonly keys: readonly string[];
}

export interface WatchRequest extends KeyRange {
  /** Report puts as well as deletes. */
  readonly puts?: boolean | undefined;
}

/**
 * Says that `key` changed at `revision`. Without a key, it says that the watch has just started or
 * restarted, so that any change up to `revision` may have been missed. Hints can be lost.
 */
export type Hint = (revision: number, key?: string) => void;

/** What a store reports of its connection. */
export interface StoreListener {
  /** Calls now go to this member. */
  connected(host: string): void;
  /** The member that calls went to has failed, or has fallen silent. */
  disconnected(host: string, error: StoreError): void;
  /**
   * The cluster's id has changed or its revision has fallen, so no lease, key or revision that was
   * seen before can be trusted. It is called before any reply of the new cluster is passed on.
   */
  replaced(error: StoreError): void;
}

/** The usual `failoverMs` of a call. */
export const FAILOVER_MS = 2000;

/** etcd deletes a lease's keys in one step, during which it serves no other write. */
export const KEYS_PER_LEASE = 1024;

/**
 * All that the library needs from etcd. Each call is sent once and ends in bounded time. Where it
 * fails because of etcd or the network, it rejects with a {@link StoreError}.
 *
 * `failoverMs` is how long the caller can afford to wait for a member that has died silently. After
 * that time the store looks for another member. A call that is merely slow is still answered.
 */
export interface Store {
  readonly hosts: readonly string[];
  /** Tells this cluster from others, by whichever hosts. It is fixed by the first `grant`. */
  readonly clusterId: string;
  /** The most keys to put on one lease. */
  readonly keysPerLease: number;
  /** Linearizable. A transaction that holds a write or a nested transaction is also logged. */
  txn(txn: Txn, failoverMs: number): Promise<TxnResult>;
  grant(ttlSeconds: number, failoverMs: number): Promise<GrantedLease>;
  /** Restarts the TTL, or resolves to undefined where the lease is gone. Proves no majority. */
  keepAlive(lease: LeaseId, failoverMs: number): Promise<KeepAliveResult | undefined>;
  /** Resolves to undefined where the lease is gone. May be slightly out of date. */
  describe(lease: LeaseId, failoverMs: number): Promise<LeaseState | undefined>;
  /** Deletes the lease with its keys. A lease that is already gone is no error. */
  revoke(lease: LeaseId, failoverMs: number): Promise<void>;
  /** Watches, across faults, until the returned function is called. Never hints synchronously. */
  watch(request: WatchRequest, hint: Hint): () => void;
  /** Sets the one listener, before the first call. A store without connections has none. */
  listen?(listener: StoreListener): void;
  close(): void;
}

/**
 * - `unanswered`: no reply, or no majority. A write may have been applied, or may be later.
 * - `no-space`: etcd is over its quota. The write that crossed it may have been applied.
 * - `lease-gone`: a put named a lease that does not exist.
 * - `too-large`: too many operations or bytes for one request.
 * - `denied`: bad credentials, no permission or an untrusted certificate.
 * - `unsafe`: the hosts cannot keep a lock safe, as where they are members of two clusters.
 * - `invalid`: any other request that etcd refuses.
 * - `closed`: the store was closed before the call.
 *
 * After all but the first two, nothing was applied.
 */
export type StoreFailure =
  | 'unanswered'
  | 'no-space'
  | 'lease-gone'
  | 'too-large'
  | 'denied'
  | 'unsafe'
  | 'invalid'
  | 'closed';

export class StoreError extends Error {
  override readonly name = 'StoreError';

  constructor(
    readonly failure: StoreFailure,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** Whether `error` is a {@link StoreError} for `failure`. */
export function failedAs(error: unknown, failure: StoreFailure): boolean {
  return error instanceof StoreError && error.failure === failure;
}
