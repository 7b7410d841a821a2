import { once } from 'node:events';
import { connect } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { Lock, type LockClient } from '../../lib';
import { lockHandler } from '../../lib/http';
import { contextOf } from '../../lib/locks/client';
import { StoreError, type Store, type Txn } from '../../lib/store/store';
import { rejection, until, useEtcd } from '../support';
import { next, useClients } from '../support/clients';
import { type Api, fits, useHandlers } from './api';

const WISH = JSON.stringify({ holder: 'b', seconds: 600, wait: 600 });
const RAW_WAIT =
  'POST /v1/locks/job HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n' +
  `Content-Length: ${WISH.length}\r\n\r\n${WISH}`;

describe('holds over HTTP', () => {
  const etcd = useEtcd();
  const clients = useClients(etcd);
  const serve = useHandlers();
  let client: LockClient;
  let store: Store;
  let api: Api;
  let leasesBefore: string[];

  const leases = async () => (await etcd.client.leaseClient.leaseLeases()).leases.map((l) => l.ID);
  const newLeases = async () => (await leases()).filter((id) => !leasesBefore.includes(id));
  const queued = (count: number) =>
    until(async () => (await client.inspect('job')).waiters.length === count);
  const take = async (holder: string, seconds = 60, wait?: number) => {
    const { status, body } = await api.post('job', { holder, seconds, wait });
    expect(status).to.equal(201);
    return { holder, token: body.token as number };
  };
  /** Lets `step` stand in for the handler's next call of this kind, and passes it the real one. */
  function intercept(method: keyof Store, step: (real: () => any, ...args: any[]) => unknown) {
    (store as any)[method] = (...args: unknown[]) => {
      Reflect.deleteProperty(store, method);
      return step(() => (store as any)[method](...args), ...args);
    };
  }

  beforeEach(async () => {
    client = clients.connect();
    store = contextOf(client).requester.store;
    api = await serve(lockHandler(client));
    leasesBefore = await leases();
  });

  describe('POST', () => {
    it("grants a free lock, with its key's create revision as the token", async () => {
      const { status, body } = await api.post('nightly-billing', { holder: 'a', seconds: 10 });
      const { kvs } = await etcd.client.getAll().prefix(`${clients.prefix}nightly-billing/`).exec();
      expect(status).to.equal(201);
      expect(body).to.eql({ token: Number(kvs[0]!.create_revision), expires_in: 10 });
    });

    describe('with an Idempotency-Key', () => {
      const post = (on: Api, key: string, body = {}) =>
        on.post(
          'job',
          { holder: 'a', seconds: 600, ...body },
          { headers: { 'Idempotency-Key': key } },
        );

      for (const wait of [0, 600]) {
        it(`gives a repeat the same hold on any replica, with a wait of ${wait}`, async () => {
          const other = await serve(lockHandler(clients.connect()));
          const earlier = wait > 0 && (await take('earlier'));
          const first = post(api, 'k', { wait });
          if (earlier) await queued(1).then(() => api.delete('job', earlier));
          const { body } = await first;
          await api.put('job', { holder: 'a', token: body.token, seconds: 300 });
          expect(await post(other, 'k', { wait })).to.deep.include({ status: 201, body });
          expect((await api.delete('job', { holder: 'a', token: body.token })).status).to.equal(
            204,
          );
          expect(await clients.keys()).to.eql([]);
        });
      }

      it('refuses another key, another holder, and a key that is too long', async () => {
        await post(api, 'k');
        expect((await post(api, 'other')).status).to.equal(409);
        expect((await post(api, 'k', { holder: 'b' })).status).to.equal(409);
        expect((await post(api, 'k'.repeat(257))).body.detail).to.include('Idempotency-Key');
      });
    });

    for (const step of ['grant', 'put']) {
      it(`leaves no hold that nobody has, where its client closes during the ${step}`, async () => {
        let closed!: Promise<void>;
        const closeFirst = (real: () => Promise<unknown>) => {
          const sent = real();
          closed = client.close();
          return sent;
        };
        intercept('grant', (real) =>
          step === 'grant' ? closeFirst(real) : (intercept('txn', closeFirst), real()),
        );
        const { status } = await api.post('job', { holder: 'a', seconds: 600 });
        await closed;
        const expected = step === 'grant' ? [503, 0, 0] : [201, 1, 1];
        expect([status, (await clients.keys()).length, (await newLeases()).length]).to.eql(
          expected,
        );
      });
    }

    it('says how long a held lock is held for, even to its holder', async () => {
      await take('a', 60);
      const { status, headers, body } = await api.post('job', { holder: 'a', seconds: 10 });
      expect(status).to.equal(409);
      expect(Number(headers['retry-after'])).to.be.within(30, 60);
      expect(body).to.eql({
        type: '/problems/lock-held',
        title: 'The lock is held',
        status: 409,
        detail: `held for ${headers['retry-after']} more seconds`,
      });
    });

    it("answers 500 to a fault of its own, and keeps the cause for the server's log", async () => {
      await take('a');
      intercept('describe', () => Promise.reject(new Error('a secret')));
      // Not through `api`, which takes a 500 in any other spec for a breach of the OpenAPI file.
      const [response, [warning]] = await Promise.all([
        fetch(`http://127.0.0.1:${api.port}/v1/locks/job`, {
          method: 'POST',
          headers: { 'content-type': 'application/json' },
          body: JSON.stringify({ holder: 'b', seconds: 10 }),
        }),
        once(process, 'warning'),
      ]);
      const [status, body] = [response.status, await response.json()];
      expect(response.headers.get('content-type')).to.equal('application/problem+json');
      expect(fits({ $ref: '#/components/schemas/Problem' }, body)).to.equal(true);
      expect(body).to.include({ status });
      expect(status).to.equal(500);
      expect(JSON.stringify(body)).not.to.include('a secret');
      expect(warning.detail).to.include('a secret');
    });

    it('reports the lease that etcd granted, where that is longer than was asked for', async () => {
      expect((await api.post('job', { holder: 'a', seconds: 1 })).body.expires_in).to.equal(2);
    });

    it("grants one of many tries on two replicas, and leaves only the winner's lease", async () => {
      const replicas = [api, await serve(lockHandler(clients.connect()))];
      const answers = await Promise.all(
        Array.from({ length: 40 }, (_, i) =>
          replicas[i % 2]!.post('job', { holder: `h${i}`, seconds: 600 }),
        ),
      );
      expect(answers.map(({ status }) => status).sort()).to.eql([201, ...Array(39).fill(409)]);
      await until(async () => (await newLeases()).length === 1);
    });

    it('takes no lease for a try at a lock that is held', async () => {
      await take('a');
      store.grant = () => expect.fail('a lease was asked for');
      expect((await api.post('job', { holder: 'b', seconds: 10 })).status).to.equal(409);
    });

    it('lets a hold lapse that its caller does not renew, while the server lives on', async () => {
      const first = await take('a', 2);
      const second = await take('b', 60, 30);
      expect(second.token).to.be.above(first.token);
      expect((await api.put('job', first)).body.type).to.equal('/problems/not-holder');
      expect((await api.delete('job', first)).body.type).to.equal('/problems/not-holder');
      expect((await api.get('job')).body).to.include(second);
    });

    it('leaves a hold in place when its replica shuts down', async () => {
      const hold = await take('a');
      await client.close();
      const other = await serve(lockHandler(clients.connect()));
      expect((await other.put('job', hold)).status).to.equal(200);
      expect((await other.delete('job', hold)).status).to.equal(204);
    });
  });

  describe('POST with wait', () => {
    it('shares one queue with users of the library, in order of arrival', async () => {
      const lock = new Lock(clients.connect({ holder: 'library' }), 'job');
      const first = await lock.acquire();
      const second = take('http', 60, 30);
      await queued(1);
      const third = lock.acquire();
      const { token } = await next(lock, 'queued');
      const { body } = await api.get('job');
      expect(body).to.include({ holder: 'library', token: first.token });

      await first.release();
      expect(body.waiters).to.eql([await second, { holder: 'library', token }]);
      await api.delete('job', await second);
      expect((await third).token).to.equal(token);
    });

    it('keeps its place for longer than its seconds, and then has all of them', async () => {
      const first = await take('a');
      const second = take('b', 4, 30);
      await queued(1);
      const [waiter] = (await api.get('job')).body.waiters;
      await sleep(5000); // Ends late between two of the waiter's renewals.
      const grants: { seconds: number; at: number }[] = [];
      intercept(
        'grant',
        (real, seconds) => (grants.push({ seconds, at: performance.now() }), real()),
      );
      const releasedAt = performance.now();
      await api.delete('job', first);
      expect(await second).to.eql(waiter);
      expect(grants[0]!.seconds).to.equal(4);
      expect(grants[0]!.at).to.be.above(releasedAt);
    });

    it('waits on a short lease whatever its seconds, so that it soon ends with its server', async () => {
      const first = await take('a');
      const second = take('b', 600, 600);
      await queued(1);
      const ttlOfLast = async () => {
        const { kvs } = await etcd.client
          .getAll()
          .prefix(`${clients.prefix}job/`)
          .sort('Create', 'Descend')
          .exec();
        return (await etcd.client.leaseClient.leaseTimeToLive({ ID: kvs[0]!.lease })).grantedTTL;
      };
      expect(await ttlOfLast()).to.equal('10');
      await api.delete('job', first);
      const hold = await second;
      expect(await ttlOfLast()).to.equal('600');

      // The next waiter shares the short lease, and must not take the key that the holder has kept.
      const third = take('c', 600, 600);
      await queued(1);
      expect((await api.delete('job', hold)).status).to.equal(204);
      expect((await third).token).to.be.above(hold.token);
    });

    it('answers 409 where its entry is removed between the grant and the answer', async () => {
      const first = await take('a');
      const second = api.post('job', { holder: 'b', seconds: 600, wait: 600 });
      await queued(1);
      const [waiter] = (await api.get('job')).body.waiters;
      intercept('grant', (real) => client.forceRelease('job', waiter.token).then(real));
      await api.delete('job', first);
      const { status, headers } = await second;
      expect([status, headers['retry-after']]).to.eql([409, '1']);
      await until(async () => (await newLeases()).length === 0);
    });

    it('answers 409 when the wait ends, and leaves nothing behind', async () => {
      await take('a');
      const { body } = await api.post('job', { holder: 'b', seconds: 600, wait: 1 });
      expect(body.type).to.equal('/problems/lock-held');
      await queued(0);
      await until(async () => (await newLeases()).length === 1);
    });

    it('leaves the queue when the caller disconnects', async () => {
      await take('a');
      const caller = new AbortController();
      const wish = { holder: 'b', seconds: 600, wait: 600 };
      const answer = rejection(api.post('job', wish, { signal: caller.signal }));
      await queued(1);
      caller.abort();
      await answer;
      await queued(0);
      await until(async () => (await newLeases()).length === 1);
    });

    it('revokes a lease that is granted after its caller has gone', async () => {
      const caller = new AbortController();
      const wish = { holder: 'b', seconds: 600, wait: 600 };
      const granted = new Promise((resolve) => {
        intercept('grant', async (real) => {
          caller.abort();
          await api.get('job');
          return real().finally(resolve);
        });
      });
      await rejection(api.post('job', wish, { signal: caller.signal }));
      await granted;
      await until(async () => (await newLeases()).length === 0);
    });

    it('leaves the queue for each request that a caller had sent down one connection', async () => {
      await take('a');
      const socket = connect(api.port, '127.0.0.1');
      socket.write(RAW_WAIT.repeat(2));
      await queued(2);
      socket.destroy();
      await queued(0);
    });

    it('leaves the queue when middleware answers in its place, as on a timeout', async () => {
      await take('a');
      const handler = lockHandler(client);
      const { port } = await serve(async (request, response) => {
        handler(request, response);
        await queued(1);
        (request.socket as any).server.keepAliveTimeout = 0; // The connection stays open.
        response.writeHead(504).end();
      });
      const socket = connect(port, '127.0.0.1');
      socket.write(RAW_WAIT);
      expect(String(await once(socket, 'data'))).to.include(' 504 ');
      await queued(0);
    });

    it('releases a grant whose caller has gone before it could be told', async () => {
      const first = await take('a');
      const caller = new AbortController();
      const wish = { holder: 'b', seconds: 600, wait: 600 };
      const answer = rejection(api.post('job', wish, { signal: caller.signal }));
      await queued(1);
      intercept('grant', async (real) => {
        caller.abort();
        await answer;
        await api.get('job');
        return real();
      });
      await api.delete('job', first);
      await answer;
      await until(async () => (await clients.keys()).length === 0);
    });

    it('answers 503 and leaves the queue before its client has closed', async () => {
      await take('a');
      const answer = api.post('job', { holder: 'b', seconds: 600, wait: 600 });
      await queued(1);
      await client.close();
      expect(await clients.keys()).to.have.length(1);
      expect(await newLeases()).to.have.length(1);
      expect((await answer).status).to.equal(503);
    });

    it('refuses more waiters than maxWaiters, until one has left', async () => {
      api = await serve(lockHandler(client, { maxWaiters: 1 }));
      const first = await take('a');
      const second = take('b', 60, 30);
      await queued(1);
      expect((await api.post('x', { holder: 'c', seconds: 5, wait: 5 })).status).to.equal(429);
      expect((await api.post('y', { holder: 'c', seconds: 5 })).status).to.equal(201);
      await api.delete('job', first);
      await second;
      expect((await api.post('x', { holder: 'c', seconds: 5, wait: 5 })).status).to.equal(201);
    });
  });

  describe('PUT', () => {
    it('keeps a hold and its token for longer than its seconds', async () => {
      const hold = await take('a', 3);
      for (const end = performance.now() + 4000; performance.now() < end; await sleep(250)) {
        expect((await api.put('job', hold)).body).to.eql({ token: hold.token, expires_in: 3 });
      }
    });

    it('changes seconds for good, keeping the token, the queue and one lease', async () => {
      const hold = await take('a', 10);
      const renewed = { token: hold.token, expires_in: 600 };
      expect((await api.put('job', { ...hold, seconds: 600 })).body).to.eql(renewed);
      expect((await api.put('job', hold)).body).to.eql(renewed);
      await until(async () => (await newLeases()).length === 1);
      expect((await api.get('job')).body.expires_in).to.be.above(500);

      const waiter = take('b', 60, 30);
      await queued(1);
      await api.put('job', { ...hold, seconds: 2 });
      expect((await waiter).token).to.be.above(hold.token);
    });

    it('does not count a keepalive that no majority confirms', async () => {
      const impatient = clients.connect({ unavailableTimeoutMs: 1000 });
      const hold = await take('a');
      store = contextOf(impatient).requester.store;
      // A leader that has just been cut off acknowledges keepalives, and commits nothing.
      intercept('keepAlive', (real) => {
        store.txn = () => Promise.reject(new StoreError('unanswered', 'no majority'));
        return real();
      });
      expect((await (await serve(lockHandler(impatient))).put('job', hold)).status).to.equal(503);
    });

    for (const [call, seconds] of [['keepAlive'], ['grant', 30]] as const) {
      it(`does not revive a hold that is removed just before its ${call}`, async () => {
        const hold = await take('a');
        intercept(call, (real) => client.forceRelease('job', hold.token).then(real));
        expect((await api.put('job', { ...hold, seconds })).status).to.equal(409);
        expect(await clients.keys()).to.eql([]);
      });
    }

    it('keeps the hold when the reply to its move is lost', async () => {
      const hold = await take('a', 600);
      const txn = store.txn.bind(store);
      let lost = false;
      store.txn = async (request: Txn, timeoutMs) => {
        const result = await txn(request, timeoutMs);
        if (lost || request.success[0]?.op !== 'put') return result;
        lost = true;
        throw new StoreError('unanswered', 'the reply was lost');
      };
      expect((await api.put('job', { ...hold, seconds: 300 })).status).to.equal(200);
      await until(async () => (await newLeases()).length === 1);
      expect((await api.get('job')).body).to.include(hold);
    });

    it('follows a hold that another request moves meanwhile', async () => {
      const hold = await take('a');
      intercept('keepAlive', (real) => api.put('job', { ...hold, seconds: 30 }).then(real));
      expect((await api.put('job', hold)).body).to.eql({ token: hold.token, expires_in: 30 });
    });
  });

  describe('DELETE', () => {
    it('frees the lock and the lease, once', async () => {
      const hold = await take('a');
      expect((await api.delete('job', hold)).status).to.equal(204);
      expect([await clients.keys(), await newLeases()]).to.eql([[], []]);
      expect((await api.delete('job', hold)).status).to.equal(409);
    });

    it('takes holder and token from the query too', async () => {
      const { token } = await take('a b&c');
      const query = new URLSearchParams({ holder: 'a b&c', token: String(token) });
      expect((await api.send('DELETE', `/v1/locks/job?${query}`)).status).to.equal(204);
    });

    it('follows a hold that another request moves meanwhile', async () => {
      const hold = await take('a');
      intercept('revoke', (real) => api.put('job', { ...hold, seconds: 30 }).then(real));
      expect((await api.delete('job', hold)).status).to.equal(204);
      expect(await clients.keys()).to.eql([]);
    });
  });

  for (const method of ['put', 'delete'] as const) {
    describe(`${method.toUpperCase()} by anyone but the holder`, () => {
      it('is refused for a wrong holder, a wrong token, another lock and a waiter', async () => {
        const hold = await take('a');
        const waiting = take('b', 60, 30);
        await queued(1);
        const [waiter] = (await api.get('job')).body.waiters;
        for (const id of [{ ...hold, holder: 'b' }, { ...hold, token: hold.token - 1 }, waiter]) {
          expect((await api[method]('job', id)).status).to.equal(409);
        }
        expect((await api[method]('other', hold)).status).to.equal(409);
        expect((await api.delete('job', hold)).status).to.equal(204);
        expect(await waiting).to.eql(waiter);
      });

      it("is refused for a library user's hold, whose lease carries others", async () => {
        const library = clients.connect({ holder: 'a' });
        const { token } = await new Lock(library, 'job').acquire();
        const neighbour = await new Lock(library, 'other').acquire();
        expect((await api[method]('job', { holder: 'a', token })).status).to.equal(409);
        expect(await client.isCurrent('job', token)).to.equal(true);
        expect(await client.isCurrent('other', neighbour.token)).to.equal(true);
      });
    });
  }

  describe('GET', () => {
    it('shows a free lock', async () => {
      const free = { holder: null, token: null, expires_in: null, shared_with: [], waiters: [] };
      expect((await api.get('job')).body).to.eql(free);
      expect((await api.send('HEAD', '/v1/locks/job')).status).to.equal(200);
    });

    it('shows all who share a lock', async () => {
      const lock = new Lock(clients.connect({ holder: 'reader' }), 'job');
      const first = await lock.acquire({ mode: 'shared' });
      const { token } = await lock.acquire({ mode: 'shared' });
      const { body } = await api.get('job');
      expect(body).to.deep.include({
        token: first.token,
        shared_with: [{ holder: 'reader', token }],
      });
    });

    it('shows an entry that has no lease as never expiring', async () => {
      await etcd.client.put(`${clients.prefix}job/by-hand`).value('');
      expect((await api.get('job')).body).to.include({ holder: 'lease 0', expires_in: null });
      const { body } = await api.post('job', { holder: 'a', seconds: 5 });
      expect(body.detail).to.equal('held by an entry that has no lease');
    });
  });
});
