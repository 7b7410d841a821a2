import { expect } from 'chai';
import { inspect } from 'node:util';
import { Election, etcdTarget, FencedWriter, Lock, LockClient, Semaphore } from '../../lib';
import { memoryClient, type MemoryClient } from '../../lib/testing';
import { rejection } from '../support';

describe('a first mistake explains itself:', () => {
  let client: MemoryClient;
  beforeEach(() => void (client = memoryClient({ holder: 'me' })));
  afterEach(() => client.close({ graceMs: 0 }));

  it('a nested withLock that times out', async () => {
    const lock = new Lock(client, 'job');
    const error = await rejection(lock.withLock(() => lock.withLock(() => 1, { timeoutMs: 0 })));
    expect(error.message).to.include('held by "me"').and.include('reentrant: true');
  });

  it('a nested withLock that stalls its caller', async () => {
    const lock = new Lock(client, 'job', { ttlMs: 2000, stallTimeoutMs: 50 });
    const error = await rejection(lock.withLock(() => lock.withLock(() => 1)));
    expect(error).to.include({ reason: 'stalled' });
    expect(error.message).to.include('reentrant: true');
  });

  it('a function given to waitFor, which would never be run', async () => {
    const hold = await new Lock(client, 'job').acquire();
    const error = await rejection(hold.waitFor((() => 1) as any, { timeoutMs: 1000 }));
    expect(error).to.be.instanceOf(TypeError).with.property('message').include('not a function');
  });

  it('a lock, or a promise of a hold, given for a hold', async () => {
    const lock = new Lock(client, 'job');
    for (const hold of [lock, lock.acquire()]) {
      const error = await rejection(FencedWriter.open(hold as any, etcdTarget(client)));
      expect(error.message).to.include('hold must be a Hold').and.include('await');
    }
  });

  it('a path given for a target', async () => {
    const error = await rejection(FencedWriter.open({ name: 'job', token: 1 }, 'a.txt' as any));
    expect(error.message).to.include('fileTarget(path)');
  });

  it('a writer made with new', async () => {
    const hold = await new Lock(client, 'job').acquire();
    expect(() => Reflect.construct(FencedWriter, [hold, etcdTarget(client)])).to.throw(
      TypeError,
      'FencedWriter.open(hold, target)',
    );
  });
});

describe('console.log shows', () => {
  it("a client's settings, and not its password", () => {
    const auth = { username: 'worker', password: 'secret' };
    expect(inspect(new LockClient({ hosts: '127.0.0.1:1', holder: 'me', auth }))).to.equal(
      "LockClient { hosts: [ '127.0.0.1:1' ], prefix: 'locks/', holder: 'me' }",
    );
  });

  it("a lock's name and times", () => {
    const client = memoryClient();
    const locks = [
      new Lock(client, 'a'),
      new Semaphore(client, 'b', { permits: 2, ttlMs: 200_000 }),
      new Election(client, 'c'),
    ];
    expect(locks.map((lock) => inspect(lock))).to.deep.equal([
      "Lock { name: 'a', ttlMs: 10000, stallTimeoutMs: 300000 }",
      "Semaphore { name: 'b', ttlMs: 200000, stallTimeoutMs: 600000 }",
      "Election { name: 'c', ttlMs: 10000, stallTimeoutMs: Infinity }",
    ]);
  });

  it("a hold's name and token, and whether it is held", async () => {
    await using client = memoryClient();
    const hold = await new Lock(client, 'job').acquire();
    expect(inspect(hold)).to.equal(`Hold { name: 'job', token: ${hold.token}, held: true }`);
    await hold.release();
    expect(inspect(hold)).to.include('held: false');
  });
});
