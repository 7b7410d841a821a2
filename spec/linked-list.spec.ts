import { expect } from 'chai';
import fc from 'fast-check';
import { LinkedList, type ListNode } from '../lib/linked-list';

describe('a linked list', () => {
  it('keeps the order of arrival, whoever leaves and however often', () => {
    const steps = fc.array(fc.option(fc.nat(), { freq: 2 }), { maxLength: 40 });
    const property = fc.property(steps, (leavers) => {
      const list = new LinkedList<number>();
      const nodes: ListNode<number>[] = [];
      const expected = new Set<number>();
      for (const leaver of leavers) {
        if (leaver === null || nodes.length === 0) {
          expected.add(nodes.length);
          nodes.push(list.push(nodes.length));
        } else {
          expected.delete(leaver % nodes.length);
          list.remove(nodes[leaver % nodes.length]!);
        }
        expect(list.toArray()).to.eql([...expected]);
        expect(list.first).to.equal([...expected][0]);
      }
    });
    fc.assert(property, { seed: 1 });
  });
});
