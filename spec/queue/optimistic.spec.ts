import { expect } from 'chai';
import { Lock, type LockClient } from '../../lib';
import { contextOf } from '../../lib/locks/client';
import { OPTIMISTIC_AFTER } from '../../lib/queue/enqueue-history';
import { useEtcd } from '../support';
import { enqueue, useClients } from '../support/clients';

const locksOf = (client: LockClient, count: number) =>
  Array.from({ length: count }, (_, index) => new Lock(client, `free-${index}`));

describe('a client that has found lock after lock free', () => {
  const clients = useClients(useEtcd());

  /** With whether it has read a queue since. */
  async function optimisticClient() {
    const client = clients.connect();
    await Promise.all(locksOf(client, OPTIMISTIC_AFTER).map((lock) => lock.withLock(() => {})));
    const { store } = contextOf(client).requester;
    const send = store.txn.bind(store);
    const sent: string[] = [];
    store.txn = (txn, timeoutMs) => (sent.push(JSON.stringify(txn.success)), send(txn, timeoutMs));
    return { client, hasRead: () => sent.join().includes('"op":"read"') };
  }

  it('takes the next without reading its queue', async () => {
    const { client, hasRead } = await optimisticClient();
    await using hold = await new Lock(client, ['a', 'b']).acquire();
    expect(hasRead()).to.equal(false);
    expect(await client.isCurrent(['a', 'b'], hold.token)).to.equal(true);
  });

  it('waits for one that is held, and fails no caller in the same transaction', async () => {
    const { client } = await optimisticClient();
    const holder = await new Lock(clients.connect(), 'job').acquire();
    const leaving = await new Lock(client, 'leaving').acquire();
    const lock = new Lock(client, 'job');
    const [{ granted }, holds] = await Promise.all([
      enqueue(lock, () => lock.acquire()),
      Promise.all(locksOf(client, 50).map((each) => each.acquire())),
      leaving.release(),
    ]);
    expect(leaving.signal.aborted).to.equal(false);
    expect(await clients.keys()).to.have.length(holds.length + 2);
    await holder.release();
    expect((await granted).token).to.be.above(holder.token);
  });

  it('is refused a try where one of the names is held, and leaves no entry', async () => {
    const { client } = await optimisticClient();
    await new Lock(clients.connect(), 'b').acquire();
    expect(await new Lock(client, ['a', 'b']).tryAcquire()).to.equal(null);
    expect(await clients.keys()).to.have.length(1);
  });

  it('shares a lock with its readers', async () => {
    const { client } = await optimisticClient();
    await new Lock(clients.connect(), 'job').acquire({ mode: 'shared' });
    expect(await new Lock(client, 'job').tryAcquire({ mode: 'shared' })).not.to.equal(null);
  });
});
