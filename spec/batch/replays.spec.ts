import { expect } from 'chai';
import { Lock, LockClient } from '../../lib';
import { systemClock } from '../../lib/clock';
import { StoreError, type Txn } from '../../lib/store/store';
import { Database } from '../../lib/testing/memory/database';
import { MemoryStore } from '../../lib/testing/memory/store';

describe('a request that reaches etcd twice', () => {
  it('does not turn a release whose reply was lost into a loss', async () => {
    const database = new Database(systemClock.now);
    const store = new MemoryStore(database);
    const send = store.txn.bind(store);
    const sent: Txn[] = [];
    store.txn = async (txn) => {
      const result = await send(txn);
      if (sent.push(txn) !== 2) return result;
      // The join comes again after the release, and makes a younger entry under the same key.
      expect(database.txn(sent[0]!).succeeded).to.equal(true);
      throw new StoreError('unanswered', 'the reply was lost');
    };
    await using client = new LockClient({}, { store, clock: systemClock });
    expect(await new Lock(client, 'job').withLock(() => 'done')).to.equal('done');
    expect(sent.at(-1)!.success).to.deep.equal([sent[1]!.success[0]]);
  });
});
