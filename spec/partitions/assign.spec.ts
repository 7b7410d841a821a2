import { expect } from 'chai';
import fc from 'fast-check';
import { assign, type Assignment } from '../../lib/partitions/assign';

const workerSets = fc.uniqueArray(fc.integer({ min: 1, max: 12 }), { minLength: 1 });
/** Any owners at all, such as workers that have gone, and shares that are far from even. */
const assignments = (maxLength: number) =>
  fc.array(fc.integer({ min: 1, max: 12 }), { minLength: 1, maxLength, size: 'max' });

const sharesOf = (assignment: Assignment, workers: readonly number[]) =>
  workers.map((worker) => assignment.filter((owner) => owner === worker).length);
const isEven = (shares: number[]) => Math.max(...shares) - Math.min(...shares) <= 1;
const moved = (from: Assignment, to: Assignment) =>
  [...to.keys()].filter((partition) => from[partition] !== to[partition]);

function* everyAssignment(count: number, workers: number[]): Generator<number[]> {
  if (count === 0) return yield [];
  for (const rest of everyAssignment(count - 1, workers)) {
    for (const worker of workers) yield [worker, ...rest];
  }
}

describe('the assignment of partitions', () => {
  it('gives every partition to a worker, in shares that differ by at most one', () => {
    fc.assert(
      fc.property(assignments(100), workerSets, fc.boolean(), (previous, workers, isFirst) => {
        const next = assign(previous.length, workers, isFirst ? [] : previous);
        expect(next).to.have.length(previous.length);
        expect(workers).to.include.members([...new Set(next)]);
        expect(isEven(sharesOf(next, workers))).to.equal(true);
      }),
    );
  });

  it('moves no more than any other even assignment would', () => {
    const few = workerSets.map((workers) => workers.slice(0, 3));
    const previousOf = (workers: number[]) =>
      fc.array(fc.constantFrom(...workers, 99), { minLength: 1, maxLength: 7 });
    const cases = few.chain((workers) => fc.tuple(fc.constant(workers), previousOf(workers)));
    fc.assert(
      fc.property(cases, ([workers, previous]) => {
        const costs = [...everyAssignment(previous.length, workers)]
          .filter((other) => isEven(sharesOf(other, workers)))
          .map((other) => moved(previous, other).length);
        const next = assign(previous.length, workers, previous);
        expect(moved(previous, next)).to.have.length(Math.min(...costs));
      }),
    );
  });

  it('changes nothing while the workers stay the same, in whatever order they are given', () => {
    fc.assert(
      fc.property(assignments(100), workerSets, (previous, workers) => {
        const next = assign(previous.length, workers, previous);
        expect(assign(previous.length, workers.toReversed(), previous)).to.eql(next);
        expect(assign(previous.length, workers, next)).to.eql(next);
      }),
    );
  });

  it('moves partitions only to a worker that joins, and only from one that leaves', () => {
    const steps = fc.array(fc.option(fc.nat(), { freq: 2 }), { maxLength: 30, size: 'max' });
    fc.assert(
      fc.property(fc.integer({ min: 1, max: 200 }), steps, (count, leavers) => {
        let workers = [0];
        let before = assign(count, workers, []);
        for (const [step, leaver] of leavers.entries()) {
          const joins = leaver === null || workers.length === 1;
          const changed = joins ? step + 1 : workers[leaver % workers.length]!;
          workers = joins ? [...workers, changed] : workers.filter((each) => each !== changed);
          const after = assign(count, workers, before);
          const moves = moved(before, after);
          for (const partition of moves)
            expect((joins ? after : before)[partition]).to.equal(changed);
          if (joins) expect(moves).to.have.length(Math.floor(count / workers.length));
          before = after;
        }
      }),
    );
  });

  it('deals neighbouring partitions to different workers', () => {
    expect(assign(7, [10, 20, 30], [])).to.eql([10, 20, 30, 10, 20, 30, 10]);
  });
});
