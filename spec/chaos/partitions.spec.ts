import { expect } from 'chai';
import { checkPartitions } from '../../chaos/check/partitions';
import type { Event } from '../../chaos/history';
import { WORKERS } from '../../chaos/plan';

const healed = (at: number): Event => ({ is: 'healed', at });
/** Each word is one worker's share, with a digit for each partition. */
const shares = (at: number, words: string): Event[] =>
  words.split(' ').map((word, index) => {
    return { is: 'share', at, worker: WORKERS[index]!, partitions: [...word].map(Number) };
  });
const EVEN = '012 345 67 89';

describe("the chaos run's check of partitions", () => {
  it('passes a group that becomes even after each healing', () => {
    const history = [healed(1), ...shares(2, '0123456789   '), ...shares(3, EVEN)];
    expect(checkPartitions(history)).to.eql([]);
  });

  const faulty = {
    'uneven shares': '0123 45 67 89',
    'a partition without an owner': '012 34 67 89',
    'a partition with two owners': '012 340 67 89',
    'a worker that never reports': '0123 456 789',
  };
  for (const [fault, words] of Object.entries(faulty)) {
    it(`finds ${fault}, although the group was even before`, () => {
      const history = [healed(1), ...shares(2, EVEN), healed(3), ...shares(4, words)];
      expect(checkPartitions(history)).to.have.length(1);
    });
  }
});
