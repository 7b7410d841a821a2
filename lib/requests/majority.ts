import type { Txn } from '../store/store';

/** Changes nothing, but being nested goes through etcd's log, and so takes a majority. */
export const PROOF_OF_MAJORITY: Txn = {
  when: [],
  success: [{ op: 'txn', when: [], success: [], failure: [] }],
  failure: [],
};
