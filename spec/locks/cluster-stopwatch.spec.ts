import { expect } from 'chai';
import { readStopwatch } from '../../lib/locks/runs/cluster-stopwatch';
import { Keys } from '../../lib/queue/keys';
import { Database } from '../../lib/testing/memory/database';
import { MemoryStore } from '../../lib/testing/memory/store';

const KEY = 'locks/%%/once-stopwatch/reading';

describe("the cluster's stopwatch", () => {
  let seconds: number;
  let database: Database;
  let store: MemoryStore;
  const read = () => readStopwatch(store, new Keys('locks/'));
  const readAfter = async (passed: number) => ((seconds += passed), (await read()).seconds);
  const elect = () => {
    database.term++;
    database.leases.renew(database.table.get(KEY)!.lease);
  };
  beforeEach(async () => {
    seconds = 0;
    database = new Database(() => seconds * 1000);
    store = new MemoryStore(database);
    await read();
  });

  it('is stored in format 1, and no more often than every ten seconds', async () => {
    const { revision, term } = database;
    expect(await readAfter(5)).to.equal(4);
    expect(database.revision).to.equal(revision);
    await readAfter(95);
    const stored = JSON.parse(database.table.get(KEY)!.value);
    expect(stored).to.eql({ format: 1, seconds: 99, remainingSeconds: 315_575_900, term });
  });

  it('goes on where an election comes before each reading, and leaves no lease behind', async () => {
    for (let round = 1; round <= 3; round++) {
      const { epoch } = await read();
      elect();
      expect(await readAfter(100)).to.equal(99 * round);
      expect((await read()).epoch).not.to.equal(epoch);
      expect(database.leases.describe(epoch)).to.equal(undefined);
    }
  });

  it('does not jump after etcd has said that its lease has centuries left', async () => {
    const { describe } = store;
    store.describe = async (lease) => {
      store.describe = describe;
      return { ...(await store.describe(lease))!, remainingSeconds: 9_223_372_036 };
    };
    await readAfter(100);
    expect(await readAfter(100)).to.be.within(99, 200);
  });
});
