import { expect } from 'chai';
import { Lock, LockHeldError, LockUnavailableError, type LockClient } from '../../lib';
import { contextOf } from '../../lib/locks/client';
import { rejection, startProxy, until, useEtcd, useServer } from '../support';
import { useClients } from '../support/clients';

const MAX_WAITERS = 16;
const SOON = { timeoutMs: 10_000 };

describe('callers that wait in memory', () => {
  const etcd = useEtcd();
  const proxy = useServer(() => startProxy(etcd.hosts[0]!));
  const clients = useClients(etcd);

  const start = (client: LockClient, name: string | string[], count: number, options = {}) =>
    Array.from({ length: count }, () => new Lock(client, name).withLock(() => true, options));
  const waitersOf = (client: LockClient, name: string, count: number) =>
    until(async () => (await client.inspect(name)).waiters.length === count);

  it('keep no one from a name that they have not joined', async () => {
    const client = clients.connect();
    const holder = await new Lock(clients.connect(), 'treasury').acquire();
    const calls = start(client, 'treasury', MAX_WAITERS);
    await waitersOf(client, 'treasury', MAX_WAITERS);
    calls.push(...start(client, ['alice', 'treasury'], MAX_WAITERS));

    expect(await new Lock(client, 'alice').withLock(() => 'free', SOON)).to.equal('free');
    await holder.release();
    await Promise.all(calls);
  });

  for (const [blocked, free] of ['ab', 'ba']) {
    it(`keep no reader from ${free}, where they are readers that wait for ${blocked}`, async () => {
      const client = clients.connect();
      const writer = await new Lock(clients.connect(), blocked!).acquire();
      const calls = start(client, ['a', 'b'], 2 * MAX_WAITERS, { mode: 'shared' });
      await waitersOf(client, blocked!, MAX_WAITERS);

      const read = new Lock(client, free!).withLock(() => 'free', { ...SOON, mode: 'shared' });
      expect(await read).to.equal('free');
      await writer.release();
      await Promise.all(calls);
    });
  }

  it('are refused by one read, where they are tries that arrive together', async () => {
    await new Lock(clients.connect(), 'job').acquire();
    const client = clients.connect();
    const { store } = contextOf(client).requester;
    const send = store.txn.bind(store);
    let joins = 0;
    store.txn = (txn, failoverMs) => {
      if (JSON.stringify(txn).includes('queuedAt')) joins++;
      return send(txn, failoverMs);
    };
    const tries = await Promise.all(
      Array.from({ length: 50 }, () => new Lock(client, 'job').tryAcquire()),
    );
    expect([new Set(tries), joins]).to.eql([new Set([null]), 1]);
  });

  it('get two names that are both always busy', async () => {
    const client = clients.connect();
    let busy = true;
    const keepBusy = async (name: string) => {
      while (busy) await new Lock(client, name).withLock(() => undefined);
    };
    const others = ['a', 'b'].flatMap((name) => Array.from({ length: 40 }, () => keepBusy(name)));
    await new Lock(client, ['a', 'b']).withLock(() => (busy = false));
    await Promise.all(others);
  });

  it('are told who holds the name that they waited for', async () => {
    const client = clients.connect();
    await new Lock(clients.connect({ holder: 'bystander' }), 'alice').acquire({ mode: 'shared' });
    const holder = await new Lock(clients.connect({ holder: 'rival' }), 'treasury').acquire();
    const calls = start(client, 'treasury', MAX_WAITERS);
    await waitersOf(client, 'treasury', MAX_WAITERS);

    const both = new Lock(client, ['alice', 'treasury']);
    const error = await rejection(both.acquire({ mode: 'shared', timeoutMs: 1000 }));
    expect(error).to.be.instanceOf(LockHeldError).and.include({ holder: 'rival' });
    await holder.release();
    await Promise.all(calls);
  });

  it('are told that their own client was busy, where the lock was free and etcd answered', async () => {
    const client = clients.connect({ hosts: proxy.host });
    await client.ping();
    proxy.delay(50);
    const lock = new Lock(client, 'job');
    const outcomes = await Promise.allSettled(
      Array.from({ length: 200 }, () => lock.acquire({ mode: 'shared', timeoutMs: 2000 })),
    );
    proxy.release();
    for (const outcome of outcomes)
      if (outcome.status === 'fulfilled') await outcome.value.release();
    const { reason } = outcomes.at(-1) as PromiseRejectedResult;
    expect(reason).to.be.instanceOf(LockUnavailableError);
    expect(reason.message).to.include('earlier callers were still joining');
  });
});
