import { expect } from 'chai';
import fc from 'fast-check';
import { Line, type Place } from '../lib/line';

describe('a line', () => {
  it('keeps the order of arrival, whoever leaves and however often', () => {
    const steps = fc.array(fc.option(fc.nat(), { freq: 2 }), { maxLength: 40 });
    const property = fc.property(steps, (leavers) => {
      const line = new Line<number>();
      const places: Place<number>[] = [];
      const expected = new Set<number>();
      for (const leaver of leavers) {
        if (leaver === null || places.length === 0) {
          expected.add(places.length);
          places.push(line.join(places.length));
        } else {
          expected.delete(leaver % places.length);
          line.leave(places[leaver % places.length]!);
        }
        expect(line.toArray()).to.eql([...expected]);
        expect(line.front).to.equal([...expected][0]);
      }
    });
    fc.assert(property, { seed: 1 });
  });
});
