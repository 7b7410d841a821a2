import type { Batcher } from '../batch/batcher';
import type { Requester } from '../requests/requester';
import type { Heartbeat } from './heartbeat/heartbeat';

/** What all the leases of a client share. */
export interface LeaseContext {
  /** Tells this client's records from those of others. */
  readonly clientId: string;
  readonly requester: Requester;
  readonly heartbeat: Heartbeat;
  readonly batcher: Batcher;
  readonly keys: { internal(kind: string, ...parts: string[]): string };
}
