import { StoreError } from '../../store/store';
import type { Compare, LeaseId, Op, Put, Read, Result, KeyValue } from '../../store/store';
import type { Txn, TxnResult, WatchRequest } from '../../store/store';
import { Leases } from './leases';
import { checkTxn } from './rules';
import { contains, Table } from './table';

/** A row as it was put, or as it was before it was deleted. */
export interface Change {
  readonly is: 'put' | 'delete';
  readonly row: KeyValue;
  readonly revision: number;
}

/** The operations that a transaction's compares have chosen. */
interface Branch {
  readonly op: 'branch';
  readonly succeeded: boolean;
  readonly steps: readonly (Exclude<Op, Txn> | Branch)[];
}

const NO_LEASE = '0';
const NOTHING: Result = { kvs: [], deleted: 0, succeeded: true, results: [] };

/** What an etcd cluster agrees on: keys, revisions and leases. Every step is synchronous. */
export class Database {
  readonly table = new Table();
  readonly leases: Leases;
  /** The Raft term, for a simulation of elections to raise. */
  term = 1;
  readonly #watchers = new Set<(change: Change) => void>();
  #revision = 1;
  /** What the step under way has done so far. */
  #changes: Change[] = [];

  constructor(now: () => number) {
    this.leases = new Leases(now);
  }

  get revision(): number {
    return this.#revision;
  }

  txn(txn: Txn): TxnResult {
    checkTxn(txn);
    const result = this.#run(this.#choose(txn));
    this.#commit();
    return { ...result, revision: this.#revision, term: this.term };
  }

  revoke(lease: LeaseId): void {
    for (const key of this.leases.keysOf(lease) ?? []) this.#delete(key);
    this.leases.forget(lease);
    this.#commit();
  }

  revokeExpired(): void {
    for (const lease of this.leases.expired()) this.revoke(lease);
  }

  /** Reports changes as they are committed, until the returned function is called. */
  watch(request: WatchRequest, report: (change: Change) => void): () => void {
    const watcher = (change: Change) => {
      const wanted = change.is === 'delete' || request.puts;
      if (wanted && contains(request, change.row.key)) report(change);
    };
    this.#watchers.add(watcher);
    return () => void this.#watchers.delete(watcher);
  }

  /** Every compare is decided, and every lease checked, before anything is written. */
  #choose({ when, success, failure }: Txn): Branch {
    const succeeded = when.every((compare) => this.#holds(compare));
    const steps = (succeeded ? success : failure).map((op) => {
      if (op.op === 'put' && op.lease && op.lease !== NO_LEASE && !this.leases.keysOf(op.lease)) {
        throw new StoreError('lease-gone', 'requested lease not found');
      }
      return op.op === 'txn' ? this.#choose(op) : op;
    });
    return { op: 'branch', succeeded, steps };
  }

  #holds(compare: Compare): boolean {
    const field = compare.revision === 'create' ? 'createRevision' : 'modRevision';
    const passes = (revision: number) =>
      compare.is === '=' ? revision === compare.value : revision < compare.value;
    const kvs = this.table.within(compare);
    return kvs.length === 0 ? passes(0) : kvs.every((row) => passes(row[field]));
  }

  #run(step: Branch['steps'][number]): Result {
    switch (step.op) {
      case 'branch': {
        const results = step.steps.map((each) => this.#run(each));
        return { ...NOTHING, succeeded: step.succeeded, results };
      }
      case 'read':
        return { ...NOTHING, kvs: this.#read(step) };
      case 'delete':
        return { ...NOTHING, deleted: this.#delete(step.key) ? 1 : 0 };
      case 'put':
        this.#put(step);
        return NOTHING;
    }
  }

  #read(read: Read): KeyValue[] {
    const { order, maxCreateRevision: createdBy, limit } = read;
    const kvs = this.table
      .within(read)
      .filter((row) => !createdBy || row.createRevision <= createdBy);
    const direction = order === 'newest' ? -1 : 1;
    if (order) kvs.sort((a, b) => direction * (a.createRevision - b.createRevision));
    return limit ? kvs.slice(0, limit) : kvs;
  }

  #put({ key, value, lease = NO_LEASE }: Put): void {
    const revision = this.#revision + 1;
    const old = this.table.get(key);
    if (old) this.leases.keysOf(old.lease)?.delete(key);
    this.leases.keysOf(lease)?.add(key);
    const row = {
      key,
      value: typeof value === 'string' ? value : Buffer.from(value).toString(),
      createRevision: old?.createRevision ?? revision,
      modRevision: revision,
      lease,
    };
    this.table.set(row);
    this.#changes.push({ is: 'put', row, revision });
  }

  #delete(key: string): boolean {
    const row = this.table.get(key);
    if (!row) return false;
    this.leases.keysOf(row.lease)?.delete(key);
    this.table.delete(row);
    this.#changes.push({ is: 'delete', row, revision: this.#revision + 1 });
    return true;
  }

  #commit(): void {
    const changes = this.#changes;
    if (changes.length === 0) return;
    this.#changes = [];
    this.#revision++;
    for (const change of changes) for (const watcher of this.#watchers) watcher(change);
  }
}
