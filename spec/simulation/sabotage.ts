import { Lease } from '../../lib/lease/lease';
import { PROOF_OF_MAJORITY } from '../../lib/lease/renewal';
import type { Compare, Txn } from '../../lib/store/store';
import type { Rule } from './referee';

/** Takes one mechanism out of the library, to show that the simulation notices. */
export interface Sabotage {
  /** The rule that rests on the mechanism. */
  readonly breaks: Rule;
  /** Rewrites each transaction before it is sent. */
  readonly txn?: (txn: Txn) => Txn;
  /** Picks transactions that seem to succeed at once, and are never sent. */
  readonly skips?: (txn: Txn) => boolean;
  /** Changes the library's code, and returns how to undo that. */
  readonly patch?: () => () => void;
}

const without = (unwanted: (compare: Compare) => boolean) => (txn: Txn) => ({
  ...txn,
  when: txn.when.filter((compare) => !unwanted(compare)),
});

export const SABOTAGES: Record<string, Sabotage> = {
  guard: {
    breaks: '7: nothing is left behind',
    txn: without(({ key }) => key.includes('/guard/')),
  },
  'release-condition': {
    breaks: '5: a caller touches only its own entry',
    txn: without(({ is }) => is === '<'),
  },
  'empty-queue-condition': {
    breaks: '2: grants follow the queue',
    txn: without(({ end }) => end !== undefined),
  },
  deadline: {
    breaks: '4: a holder is told first',
    patch() {
      const original = Object.getOwnPropertyDescriptor(Lease.prototype, 'validUntil')!;
      Object.defineProperty(Lease.prototype, 'validUntil', { get: () => Infinity });
      return () => void Object.defineProperty(Lease.prototype, 'validUntil', original);
    },
  },
  'majority-check': {
    breaks: '4: a holder is told first',
    skips: (txn) => txn === PROOF_OF_MAJORITY,
  },
  fence: { breaks: '3: no stale write', txn: without(({ key }) => key.includes('/fence/')) },
  'record-condition': {
    breaks: 'a recorded run never runs again',
    txn: without(({ revision, is, value }) => revision === 'create' && is === '=' && value > 0),
  },
};
