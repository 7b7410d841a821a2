import { AsyncScopes } from '../../lib/async-context';
import { Lease } from '../../lib/lease/lease';
import { Watches } from '../../lib/queue/watches';
import { PROOF_OF_MAJORITY } from '../../lib/requests/majority';
import type { Compare, Txn, TxnResult } from '../../lib/store/store';
import type { Rule } from './referee';

/** Takes one mechanism out of the library, to show that the simulation notices. */
export interface Sabotage {
  /** The rule that rests on the mechanism. */
  readonly breaks: Rule;
  /** Rewrites each transaction before it is sent. */
  readonly txn?: (txn: Txn) => Txn;
  /** Rewrites each answer. */
  readonly result?: (txn: Txn, result: TxnResult) => TxnResult;
  /** A replaced leader's keepalive then seems to come from its successor. */
  readonly hidesTerms?: boolean;
  /** The clock then stands still while the machine is suspended. */
  readonly ignoresUptime?: boolean;
  /** Picks transactions that seem to succeed at once, and are never sent. */
  readonly skips?: (txn: Txn) => boolean;
  /** Changes the library's code, and returns how to undo that. */
  readonly patch?: () => () => void;
}

const without = (unwanted: (compare: Compare) => boolean) => (txn: Txn) => ({
  ...txn,
  when: txn.when.filter((compare) => !unwanted(compare)),
});

/** Makes every receipt seem to have been written, as if finding no entry proved a clean release. */
function forgedReceipts(): Pick<Sabotage, 'txn' | 'result'> {
  const sent = new Map<string, string>();
  return {
    txn(txn) {
      for (const op of txn.success) if (op.op === 'put') sent.set(op.key, String(op.value));
      return txn;
    },
    result: ({ success }, result) => ({
      ...result,
      results: result.results.map((each, index) => {
        const op = success[index];
        if (op?.op !== 'read' || !op.key.includes('/receipt/')) return each;
        return { ...each, kvs: [{ ...each.kvs[0]!, value: sent.get(op.key)! }] };
      }),
    }),
  };
}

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
    txn: without(({ key, end }) => end !== undefined && !key.includes('/guard/')),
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
  'term-check': { breaks: '4: a holder is told first', hidesTerms: true },
  uptime: { breaks: '4: a holder is told first', ignoresUptime: true },
  receipt: { breaks: '4: a holder is told first', ...forgedReceipts() },
  'lasting-scope': {
    breaks: 'a nested call joins its hold',
    patch() {
      const original = AsyncScopes.prototype.enclosing;
      AsyncScopes.prototype.enclosing = function () {
        return original.call(this).filter((scope) => scope.calls !== 0);
      };
      return () => void (AsyncScopes.prototype.enclosing = original);
    },
  },
  fence: { breaks: '3: no stale write', txn: without(({ key }) => key.includes('/fence/')) },
  'membership-watch': {
    breaks: 'partitions are spread evenly',
    patch() {
      const original = Watches.prototype.add;
      Watches.prototype.add = function (key, listener) {
        if (!key.includes(':assignment:') && !key.includes(':workers:'))
          original.call(this, key, listener);
      };
      return () => void (Watches.prototype.add = original);
    },
  },
  'skip-record': {
    breaks: 'a due run is done once, failed or skipped',
    skips: ({ success }) =>
      success.some((op) => op.op === 'put' && String(op.value).includes('"skipped"')),
  },
  'record-condition': {
    breaks: 'a recorded run never runs again',
    txn: (txn) =>
      txn.success.some((op) => op.op === 'put' && op.key.includes('/once/'))
        ? { ...txn, when: [] }
        : txn,
  },
};
