import { expect } from 'chai';
import { AsyncLocalStorage } from 'node:async_hooks';
import { tracingChannel } from 'node:diagnostics_channel';
import { once } from 'node:events';
import {
  Election,
  etcdTarget,
  FencedWriter,
  Lock,
  LockUnavailableError,
  Semaphore,
} from '../../lib';
import type { LockClient } from '../../lib';
import { rejection, startProxy, until, useEtcd, useServer } from '../support';
import { useClients } from '../support/clients';

const CALLS: Record<string, (client: LockClient, options: any) => Promise<unknown>> = {
  inspect: (client, options) => client.inspect('job', options),
  list: async (client, options) => client.list(options).next(),
  isCurrent: (client, options) => client.isCurrent('job', 1, options),
  forceRelease: (client, options) => client.forceRelease('job', 1, options),
  ping: (client, options) => client.ping(options),
  'Lock.tryAcquire': (client, options) => new Lock(client, 'job').tryAcquire(options),
  'Semaphore.tryAcquire': (client, options) =>
    new Semaphore(client, 'job', { permits: 2 }).tryAcquire(options),
  leader: (client, options) => new Election(client, 'job').leader(options),
};

describe('the public surface', () => {
  const etcd = useEtcd();
  const proxy = useServer(() => startProxy(etcd.hosts[0]!));
  afterEach(() => proxy.heal());
  const clients = useClients(etcd);

  for (const [title, call] of Object.entries(CALLS)) {
    it(`${title} ends by timeoutMs and by signal, and refuses other options`, async () => {
      const client = clients.connect({ hosts: proxy.host, unavailableTimeoutMs: Infinity });
      proxy.swallow();
      expect(await rejection(call(client, { timeoutMs: 50 }))).to.be.instanceOf(
        LockUnavailableError,
      );
      const signal = AbortSignal.timeout(20);
      expect(await rejection(call(client, { signal }))).to.equal(signal.reason);
      expect(`${await rejection(call(client, { timeout: 50 }))}`).to.match(/^TypeError.*"timeout"/);
    });
  }

  it('observe ends with an error by timeoutMs', async () => {
    const election = new Election(clients.connect({ hosts: proxy.host }), 'job');
    await election.leader();
    proxy.swallow();
    const error = await rejection(election.observe({ timeoutMs: 50 }).next());
    expect(error).to.be.instanceOf(LockUnavailableError);
  });

  it('gives locks their name', () => {
    const client = clients.connect();
    const locks = [
      new Lock(client, 'a'),
      new Lock(client, ['b', 'a']),
      new Election(client, 'c'),
      new Semaphore(client, 'd', { permits: 1 }),
    ];
    expect(locks.map(({ name }) => name)).to.eql(['a', ['b', 'a'], 'c', 'd']);
  });

  it('shows only the documented members of a hold', async () => {
    await using hold = await new Lock(clients.connect(), 'job').acquire();
    const members = [hold, Object.getPrototypeOf(hold)].flatMap(Object.getOwnPropertyNames);
    expect(members.filter((name) => name !== 'blockFor')).to.have.members([
      ...['constructor', 'name', 'token', 'mode', 'signal', 'held', 'remainingMs', 'progress'],
      ...['throwIfLost', 'waitFor', 'release', 'toJSON'],
    ]);
  });

  it('lets no copy of a shared hold or a permit fence', async () => {
    const client = clients.connect();
    await using shared = await new Lock(client, 'job').acquire({ mode: 'shared' });
    await using permit = await new Semaphore(client, 'pool', { permits: 2 }).acquire();
    for (const hold of [shared, permit]) {
      const { name, token } = JSON.parse(JSON.stringify(hold));
      for (const copy of [{ ...hold }, structuredClone(hold), hold.toJSON(), { name, token }]) {
        const error = await rejection(FencedWriter.open(copy, etcdTarget(client)));
        expect(error.message).to.include('cannot fence');
      }
    }
  });

  it('tells when the client connects and disconnects', async () => {
    const client = clients.connect({ hosts: proxy.host });
    const [[connected]] = await Promise.all([once(client, 'connected'), client.ping()]);
    expect(connected).to.eql({ host: proxy.host });
    await using hold = await new Lock(client, 'job').acquire();
    const events = Promise.all([once(client, 'disconnected'), once(client, 'connected')]);
    proxy.cut();
    await client.ping();
    const [[disconnected]] = await events;
    expect(disconnected.host).to.equal(proxy.host);
    expect(disconnected.error).to.be.instanceOf(Error);
    expect(hold.held).to.equal(true);
  });

  describe('traces', () => {
    const request = new AsyncLocalStorage<string>();
    const span = new AsyncLocalStorage<string>();
    const seen: string[] = [];
    const stops: (() => unknown)[] = [];
    beforeEach(() => {
      seen.length = 0;
      for (const phase of ['wait', 'hold']) {
        const channel = tracingChannel<string, any>(`etcd-fenced-lock:${phase}`);
        const handlers: any = {
          start: ({ name }: any) => seen.push(`${phase} ${name} for ${request.getStore()}`),
          asyncEnd: ({ error }: any) => seen.push(`${phase} ends: ${error?.code ?? 'well'}`),
        };
        channel.subscribe(handlers);
        channel.start.bindStore(span, () => phase);
        stops.push(
          () => channel.unsubscribe(handlers),
          () => channel.start.unbindStore(span),
        );
      }
    });
    afterEach(() => stops.splice(0).forEach((stop) => stop()));

    it("the wait and the hold in the caller's context, and the callback inside the hold", async () => {
      const lock = new Lock(clients.connect(), 'job');
      expect(await request.run('me', () => lock.withLock(() => span.getStore()))).to.equal('hold');
      expect(seen).to.eql([
        'wait job for me',
        'wait ends: well',
        'hold job for me',
        'hold ends: well',
      ]);
    });

    it('a refusal, and a hold that is acquired and then lost', async () => {
      const client = clients.connect();
      const hold = await new Lock(client, 'job').acquire();
      await new Lock(client, 'job').tryAcquire();
      await client.forceRelease('job', hold.token);
      await hold.release();
      await until(() => seen.length === 6);
      expect(seen.slice(4)).to.eql(['wait ends: LOCK_HELD', 'hold ends: LOCK_LOST']);
    });
  });
});
