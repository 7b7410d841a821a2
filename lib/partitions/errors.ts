import { LockError, quote } from '../errors';

/** Why `hold.signal` aborts in a rebalance. The lock is still held, until the callback returns. */
export class PartitionMovedError extends LockError {
  override readonly name = 'PartitionMovedError';
  readonly code = 'PARTITION_MOVED';

  constructor(lock: string) {
    super(`Partition ${quote(lock)} is moving to another worker. Save its place and return.`);
  }
}
