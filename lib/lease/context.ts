import type { Batcher } from '../batch/batcher';
import type { Requester } from '../requests/requester';

/** What all the leases of a client share. */
export interface LeaseContext {
  readonly requester: Requester;
  readonly batcher: Batcher;
  readonly keys: { internal(kind: string, ...parts: string[]): string };
}
