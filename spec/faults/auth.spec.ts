import { expect } from 'chai';
import { setTimeout as sleep } from 'node:timers/promises';
import { inspect } from 'node:util';
import { etcdTarget, FencedWriter, Lock, LockClient, LockDeniedError } from '../../lib';
import { aborted, LONG, next, rejection, renewal, SHORT, until, useScenarios } from './support';

describe('Under auth', () => {
  const scenario = useScenarios({ auth: true });

  scenario(
    'a hold and a waiter outlast their tokens and a reset connection',
    async (s) => {
      const auth = await s.etcd.addUser('worker', 'locks/');
      const proxy = await s.proxy();
      const first = await s.acquire(s.lock({ ttlMs: 21_000 }, { auth }));
      const { token, granted } = await s.enqueue(s.lock(LONG, { auth, hosts: proxy.host }));
      await sleep(15_000);
      proxy.cut();
      await until(() => proxy.connections.length);
      await s.watchers(2);
      first.throwIfLost();
      await first.release();
      await using hold = await granted;
      expect(hold.token).to.equal(token);
    },
    { flags: ['--auth-token-ttl=5'] },
  );

  scenario('a user other than root, whose puts cost etcd more, has smaller leases', async (s) => {
    const leasesFor = async (client: LockClient, group: string) => {
      const locks = Array.from({ length: 300 }, (_, n) => new Lock(client, `${group}${n}`, LONG));
      const holds = await Promise.all(locks.map((lock) => lock.acquire()));
      const leases = new Set((await s.entries()).map((key) => key.split('/')[2]));
      await Promise.all(holds.map((hold) => hold.release()));
      return leases.size;
    };
    const auth = await s.etcd.addUser('worker', 'locks/');
    expect(await leasesFor(s.client(), 'root')).to.equal(1);
    expect(await leasesFor(s.client({ auth }), 'user')).to.equal(3);
  });

  for (const kind of ['simple', 'JWT']) {
    scenario(
      `calls and watches carry on where a change has voided their ${kind} token`,
      async (s) => {
        if (kind === 'JWT') {
          const { members, certificates } = s.etcd;
          members[0]!.flags.push(
            `--auth-token=jwt,sign-method=ES256,priv-key=${certificates!.files.key}`,
          );
          await members[0]!.restart();
        }
        const auth = await s.etcd.addUser('worker', 'locks/');
        await s.etcd.enableAuth();
        const client = s.client({ auth });
        await using first = await s.acquire(new Lock(client, 'first', LONG));
        await s.watchers(1);
        await s.etcd.client.user('worker').setPassword(auth.password);
        s.etcd.members[0]!.closeClient(); // The change has voided root's token too.
        await using second = await s.acquire(new Lock(client, 'second', LONG));
        await s.watchers(2);
        for (const hold of [first, second]) {
          await s.client().forceRelease(hold.name, hold.token);
          expect(await aborted(hold.signal)).to.include({ reason: 'revoked' });
        }
      },
      { tls: true, auth: false },
    );
  }

  scenario('a watch stream outlasts token after token on one connection', async (s) => {
    const auth = await s.etcd.addUser('worker', 'locks/');
    const proxy = await s.proxy();
    const client = s.client({ auth, hosts: proxy.host });
    const holds = [];
    const connections = new Set();
    for (const name of ['first', 'second', 'third']) {
      await s.watchers(holds.push(await s.acquire(new Lock(client, name, LONG))));
      connections.add(proxy.connections.at(-1));
      await s.etcd.client.user('worker').setPassword(auth.password);
      s.etcd.members[0]!.closeClient();
    }
    for (const hold of holds) await hold.release();
    expect(connections.size).to.equal(1);
  });

  scenario(
    'a client certificate serves in place of a password',
    async (s) => {
      const lock = s.lock(LONG, { auth: undefined });
      expect(await rejection(lock.acquire())).to.be.instanceOf(LockDeniedError);
      await s.etcd.addUser('localhost', 'locks/');
      await lock.withLock(() => s.watchers(1));
    },
    { tls: true },
  );

  scenario(
    'the loss of the member that a client logged in to costs no hold',
    async (s) => {
      const auth = await s.etcd.addUser('worker', 'locks/');
      const lock = s.lock({}, { auth });
      await using hold = await s.acquire(lock);
      await s.etcd.members[0]!.kill();
      for (let renewals = 0; renewals < 2; renewals++) await renewal(lock, hold);
      expect(hold.held).to.equal(true);
    },
    { members: 3 },
  );

  scenario('a caller without the right is denied, and does not try again', async (s) => {
    const outsider = await s.etcd.addUser('outsider', 'elsewhere/');
    for (const [auth, cause] of [
      [outsider, /permission denied/],
      [{ ...outsider, password: 'wrong' }, /authentication failed/],
      [undefined, /user name is empty/],
    ] as const) {
      const client = s.client({ auth, unavailableTimeoutMs: Infinity });
      const lock = new Lock(client, 'job', LONG);
      const calls = [s.acquire(lock), lock.tryAcquire(), client.inspect('job')];
      for (const error of await Promise.all(calls.map(rejection))) {
        expect(error).to.be.instanceOf(LockDeniedError).and.match(cause);
      }
    }
  });

  scenario('a refused write does not fail the holds of the same client', async (s) => {
    const client = s.client({ auth: await s.etcd.addUser('worker', 'locks/', 'mine/') });
    await new Lock(client, 'job', LONG).withLock(async (hold) => {
      const writer = await FencedWriter.open(hold, etcdTarget(client));
      const refused = writer.write([{ put: 'theirs/key', value: '' }]);
      expect(await rejection(refused)).to.be.instanceOf(LockDeniedError);
      await writer.write([{ put: 'mine/key', value: '' }]);
    });
  });

  scenario('a holder whose right is withdrawn does not block the lock', async (s) => {
    const auth = await s.etcd.addUser('worker', 'locks/');
    const hold = await s.acquire(s.lock(SHORT, { auth }));
    await s.etcd.client.user('worker').removeRole('worker');
    await hold.release();
    await s.lock().withLock(() => undefined);
  });

  scenario(
    'a client that has its password early carries on when auth is turned on and off',
    async (s) => {
      const lock = s.lock(LONG, { auth: await s.etcd.addUser('worker', 'locks/') });
      const first = await s.acquire(lock);
      await s.etcd.enableAuth();
      await first.release();
      const second = await s.acquire(lock);
      await s.etcd.client.auth.authDisable();
      await second.release();
      expect(await lock.withLock(({ token }) => token)).to.be.above(second.token);
      await s.etcd.etcdctl('auth', 'enable');
    },
    { auth: false },
  );

  scenario(
    'no secret shows in an error, an event or a logged object',
    async (s) => {
      const auth = await s.etcd.addUser('worker', 'locks/');
      const wrong = { ...auth, password: 'not-the-password' };
      const client = s.client({ auth, unavailableTimeoutMs: 5000 });
      const lock = new Lock(client, 'job');
      const target = etcdTarget(client);
      const shown: unknown[] = [client, lock, target];
      for (const event of [
        'queued',
        'acquired',
        'failed',
        'renewed',
        'lost',
        'released',
      ] as const) {
        client.on(event, (payload: unknown) => shown.push(payload));
      }
      const hold = await lock.acquire();
      const writer = await FencedWriter.open(hold, target);
      const waiter = rejection(lock.acquire());
      await next(lock, 'renewed');
      shown.push(hold, writer, await client.inspect('job'), await s.etcd.client.getAll().strings());
      shown.push(await rejection(writer.write([{ put: 'theirs', value: '' }])));
      shown.push(await rejection(s.lock(LONG, { auth: wrong }).acquire()));
      await s.etcd.kill();
      shown.push(await rejection(writer.write([{ put: 'theirs', value: '' }])), await waiter);
      shown.push(await aborted(hold.signal));
      await s.etcd.start();

      const key = s.etcd.certificates!.credentials.privateKey;
      const text = inspect(shown, {
        depth: null,
        showHidden: true,
        getters: true,
        customInspect: false,
      });
      for (const secret of [auth.password, wrong.password, String(key).split('\n')[1]!]) {
        expect(text).not.to.include(secret);
      }
      expect(text).not.to.match(/<Buffer|\b[A-Za-z]{16}\.\d+\b/, 'a key or an auth token');
    },
    { tls: true },
  );

  it('no secret shows in the refusal of a bad option', () => {
    const secret = 'hunter2';
    for (const options of [
      { hosts: `https://root:${secret}@127.0.0.1:2379` },
      { hosts: `https://root:${secret},x y@127.0.0.1:2379` },
      { hosts: [`root:${secret} @127.0.0.1`] },
      { auth: `root:${secret}` },
      { auth: { username: 'root', password: Buffer.from(secret) } },
      { credentials: { privateKey: secret, certChain: secret } },
      { password: secret },
    ]) {
      expect(() => new LockClient(options as never))
        .to.throw(TypeError)
        .that.satisfies((error: Error) => !inspect(error).includes(secret));
    }
  });
});
