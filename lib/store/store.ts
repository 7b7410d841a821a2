/** A lease's id, in decimal: ids pass 2^53. */
export type LeaseId = string;

/** One key, or with `end` every key from `key` up to but not including `end`, in UTF-8 order. */
export interface Span {
  readonly key: string;
  readonly end?: string | undefined;
}

/**
 * A condition on the create or mod revision of every key in a span. An absent key, and an empty
 * span, compare as revision 0.
 */
export interface Compare extends Span {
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

export interface Read extends Span {
  readonly op: 'read';
  /** By key unless given; otherwise by create revision. */
  readonly order?: 'oldest' | 'newest' | undefined;
  /** Leaves out keys that were created after this revision. */
  readonly createdBy?: number | undefined;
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

export interface Row {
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
  readonly rows: readonly Row[];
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
}

export interface LeaseState {
  /** The TTL that the lease was granted with. */
  readonly ttlSeconds: number;
  readonly remainingSeconds: number;
  readonly keys: readonly string[];
}

export interface WatchRequest extends Span {
  /** Report puts as well as deletes. */
  readonly puts?: boolean | undefined;
}

/**
 * Says that `key` changed at `revision`. Without a key, it says that the watch has just started or
 * restarted, so that any change up to `revision` may have been missed. Hints can be lost.
 */
export type Hint = (revision: number, key?: string) => void;

/** The longest that one attempt waits for its reply. */
export const CALL_TIMEOUT_MS = 2000;

/** etcd deletes a lease's keys in one step, during which it serves no other write. */
export const KEYS_PER_LEASE = 1024;

/**
 * All that the library needs from etcd. Each call is attempted once, gives up `timeoutMs` after it
 * was sent, and rejects with nothing but a {@link StoreError}.
 */
export interface Store {
  readonly hosts: readonly string[];
  /** Tells this cluster from others, by whichever hosts. It is fixed by the first `grant`. */
  readonly clusterId: string;
  /** The most keys to put on one lease. */
  readonly keysPerLease: number;
  /** Linearizable. A transaction that holds a write or a nested transaction is also logged. */
  txn(txn: Txn, timeoutMs: number): Promise<TxnResult>;
  /** The store may grant a longer TTL than was asked for. */
  grant(ttlSeconds: number, timeoutMs: number): Promise<{ id: LeaseId; ttlSeconds: number }>;
  /** Restarts the TTL, or resolves to false where the lease is gone. Is no proof of a majority. */
  keepAlive(lease: LeaseId, timeoutMs: number): Promise<boolean>;
  /** Resolves to undefined where the lease is gone. May be slightly out of date. */
  describe(lease: LeaseId, timeoutMs: number): Promise<LeaseState | undefined>;
  /** Deletes the lease with its keys. A lease that is already gone is no error. */
  revoke(lease: LeaseId, timeoutMs: number): Promise<void>;
  /** Watches, across faults, until the returned function is called. Never hints synchronously. */
  watch(request: WatchRequest, hint: Hint): () => void;
  close(): void;
}

/**
 * - `unanswered`: no reply, or no majority. A write may have been applied, or may be later.
 * - `no-space`: etcd is over its quota. The write that crossed it may have been applied.
 * - `lease-gone`: a put named a lease that does not exist.
 * - `too-large`: too many operations or bytes for one request.
 * - `denied`: bad credentials, no permission or an untrusted certificate.
 * - `invalid`: any other request that etcd refuses.
 * - `closed`: the store was closed before the call.
 *
 * After all but the first two, nothing was applied.
 */
export type Failure =
  'unanswered' | 'no-space' | 'lease-gone' | 'too-large' | 'denied' | 'invalid' | 'closed';

export class StoreError extends Error {
  override readonly name = 'StoreError';

  constructor(
    readonly failure: Failure,
    message: string,
    options?: ErrorOptions,
  ) {
    super(message, options);
  }
}

/** Whether `error` is a {@link StoreError} for `failure`. */
export function failedAs(error: unknown, failure: Failure): boolean {
  return error instanceof StoreError && error.failure === failure;
}
