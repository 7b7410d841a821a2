import type { LeaseId } from '../store/store';
import type { Guard } from './guard';
import type { Receipts } from './receipts';

/**
 * What batching needs of a lease. A put on a lease that has gone fails its whole transaction, so no
 * transaction mixes the operations of two leases.
 */
export interface BatchLease {
  readonly id: LeaseId;
  readonly failoverMs: number;
  readonly guard: Guard;
  readonly receipts: Receipts;
  /** Ends the lease if its time has run out, and returns whether it can still be trusted. */
  confirmValid(): boolean;
  /** Ends the lease, because etcd no longer has it. */
  onRevoked(): void;
  /** Takes no more entries, so that none of its keys is used again. */
  retire(): void;
}
