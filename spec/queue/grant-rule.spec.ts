import { expect } from 'chai';
import fc from 'fast-check';
import { EXCLUSIVE, SHARED, type Mode } from '../../lib/queue/mode';
import { blockersOf, readLimitOf } from '../../lib/queue/grant-rule';

interface Entry {
  mode: Mode;
}

const semaphore = (permits: number): Mode => ({ is: 'semaphore', permits });
const kinds = [EXCLUSIVE, SHARED, semaphore(1), semaphore(2), semaphore(3)];

/** Oldest first. Drawing from a few kinds at a time gives long runs of entries that can share. */
const queues = fc
  .subarray(kinds, { minLength: 1, maxLength: 3 })
  .chain((some) => fc.array(fc.record({ mode: fc.constantFrom(...some) }), { maxLength: 12 }));

function blockersIn(entry: Entry, queue: Entry[], limit?: number) {
  const ahead = queue.slice(0, queue.indexOf(entry)).reverse();
  return blockersOf(entry.mode, ahead.slice(0, limit), ({ mode }) => mode);
}

const holdersOf = (queue: Entry[]) =>
  queue.filter((entry) => blockersIn(entry, queue).length === 0);

function mayHoldTogether(entries: Entry[]): boolean {
  return entries.every(({ mode }) => {
    const room = mode.is === 'semaphore' ? mode.permits : mode === SHARED ? Infinity : 1;
    return mode.is === entries[0]!.mode.is && entries.length <= room;
  });
}

/** Checks a queue, and what is left of it once some entries have gone, in any order. */
function forAll(check: (queue: Entry[], later: Entry[]) => void) {
  const cases = queues.chain((queue) => fc.subarray(queue).map((later) => ({ queue, later })));
  const property = fc.property(cases, ({ queue, later }) => void check(queue, later));
  fc.assert(property, { seed: 1, numRuns: 2000 });
}

describe('the grant rule', () => {
  it('grants only entries that may hold together', () => {
    forAll((queue) => expect(mayHoldTogether(holdersOf(queue))).to.equal(true));
  });

  it('grants from the front, and as far as it can', () => {
    forAll((queue) => {
      const holders = holdersOf(queue);
      expect(holders).to.have.ordered.members(queue.slice(0, holders.length));
      if (holders.length === queue.length) return;
      expect(mayHoldTogether(queue.slice(0, holders.length + 1))).to.equal(false);
    });
  });

  it('never takes a grant back when others leave', () => {
    forAll((queue, later) => {
      const stayed = holdersOf(queue).filter((entry) => later.includes(entry));
      expect(holdersOf(later)).to.include.members(stayed);
    });
  });

  it('grants no waiter until one of its blockers has left, so that it need watch no other', () => {
    forAll((queue, later) => {
      for (const entry of holdersOf(later)) {
        const blockers = blockersIn(entry, queue);
        if (blockers.length > 0) expect(later).not.to.include.members([...blockers]);
      }
    });
  });

  it('needs only the nearest entries to show that a waiter must wait for one of them', () => {
    forAll((queue, later) => {
      for (const entry of holdersOf(later)) {
        const near = blockersIn(entry, queue, readLimitOf(entry.mode));
        if (near.length > 0) expect(later).not.to.include.members([...near]);
      }
    });
  });
});
