import {
  StoreError,
  type GrantedLease,
  type LeaseId,
  type Txn,
  type TxnResult,
} from '../../lib/store/store';
import { Database } from '../../lib/testing/memory/database';
import type { Process } from './process';
import type { Scheduler } from './scheduler';

/** etcd looks for leases that have run out this often. */
export const EXPIRY_LAG_MS = 500;

/** A request, as the checks see it. */
export interface Request {
  readonly process: Process;
  readonly label: string;
  readonly sentAt: number;
  /** When its sender stopped waiting for a reply. */
  abandonedAt: number;
  /** How many copies of it have arrived. */
  arrivals: number;
}

/** The in-memory database, with what a server adds: expiry, elections, a quota and a limit. */
export class Cluster {
  readonly database: Database;
  /** What the database is changing for. */
  cause: Request | 'expiry' | 'operator' = 'expiry';
  /** For each key, when the latest request that deleted it, or would have, was sent. */
  readonly cleanedUpAt = new Map<string, number>();
  /** The leases that the stopwatch's key has been on. All clients share it, and any may move it. */
  readonly stopwatchLeases = new Set<LeaseId>();
  fullUntil = 0;
  readonly #owners = new Map<LeaseId, Process>();

  constructor(
    private readonly scheduler: Scheduler,
    private readonly maxTxnOps: number,
  ) {
    this.database = new Database(() => scheduler.now);
    const stopwatch = { key: 'locks/%%/once-stopwatch/reading', puts: true };
    this.database.watch(stopwatch, ({ row }) => this.stopwatchLeases.add(row.lease));
  }

  /** Whether etcd has been out of space at any time since `time`, and so refused the guard. */
  fullSince(time: number): boolean {
    return this.fullUntil > time;
  }

  ownerOf(lease: LeaseId): Process | undefined {
    return this.#owners.get(lease);
  }

  txn(txn: Txn, { sentAt }: Request): TxnResult {
    if (Math.max(txn.when.length, txn.success.length) > this.maxTxnOps) {
      throw new StoreError('too-large', 'too many operations in txn request');
    }
    if (this.scheduler.now < this.fullUntil && txn.success.some(({ op }) => op === 'put')) {
      // The write that crosses the quota is applied, and refused all the same.
      if (this.scheduler.random() < 0.2) this.database.txn(txn);
      throw noSpace();
    }
    const result = this.database.txn(txn);
    for (const op of result.succeeded ? txn.success : []) {
      if (op.op !== 'delete') continue;
      this.cleanedUpAt.set(op.key, Math.max(this.cleanedUpAt.get(op.key) ?? 0, sentAt));
    }
    return result;
  }

  grant(ttlSeconds: number, { process }: Request): GrantedLease {
    if (this.scheduler.now < this.fullUntil) throw noSpace();
    const lease = this.database.leases.grant(ttlSeconds);
    this.#owners.set(lease.id, process);
    this.#expireLater(lease.id);
    return { ...lease, term: this.database.term };
  }

  renew(lease: LeaseId): boolean {
    const renewed = this.database.leases.renew(lease);
    if (renewed) this.#expireLater(lease);
    return renewed;
  }

  /** A new leader starts every lease afresh. */
  elect(): void {
    this.database.term++;
    for (const lease of this.#owners.keys()) this.renew(lease);
  }

  #expireLater(lease: LeaseId): void {
    const { ttlSeconds } = this.database.leases.describe(lease)!;
    this.scheduler.after(ttlSeconds * 1000 + this.scheduler.pick([0.1, EXPIRY_LAG_MS]), () => {
      this.cause = 'expiry';
      this.database.revokeExpired();
    });
  }
}

function noSpace(): StoreError {
  return new StoreError('no-space', 'database space exceeded');
}
