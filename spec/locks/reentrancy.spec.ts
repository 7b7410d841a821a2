import { expect } from 'chai';
import { Lock, LockHeldError, type LockName } from '../../lib';
import { rejection, useEtcd } from '../support';
import { aborted, enqueue, next, useClients } from '../support/clients';

const TRY = { timeoutMs: 0 };

describe('a reentrant lock', () => {
  const clients = useClients(useEtcd());
  const lockOf = (name: LockName = 'job', client = clients.connect()) =>
    new Lock(client, name, { reentrant: true });

  it('joins the enclosing hold, at any depth and through another Lock of its client', async () => {
    const client = clients.connect();
    const [lock, twin, other] = [lockOf('job', client), lockOf('job', client), lockOf('x', client)];
    let grants = 0;
    client.on('acquired', () => grants++);
    await lock.withLock(async (outer) => {
      const inner = await other.withLock(() => twin.withLock(() => lock.withLock((hold) => hold)));
      expect(inner).to.equal(outer).and.include({ held: true });
    });
    expect(grants).to.equal(2);
    expect(await clients.keys()).to.eql([]);
  });

  it('excludes a caller that is not nested in it', async () => {
    const lock = lockOf();
    const controller = new AbortController();
    const outer = lock.withLock(() => aborted(controller.signal));
    const { token } = await next(lock, 'acquired');
    const { granted } = await enqueue(lock, () => lock.withLock((hold) => hold.token));
    controller.abort();
    await outer;
    expect(await granted).to.be.above(token);
  });

  it("is opt-in, and joins no other client's hold", async () => {
    const client = clients.connect();
    const [lock, plain] = [lockOf('job', client), new Lock(client, 'job')];
    const pairs = [
      [plain, plain],
      [lock, plain],
      [plain, lock],
      [lock, lockOf()],
    ] as const;
    for (const [outer, inner] of pairs) {
      const nested = outer.withLock(() => inner.withLock(() => 'ran', TRY));
      expect(await rejection(nested)).to.be.instanceOf(LockHeldError);
    }
  });

  it('is released by the last to leave, although that is the inner call', async () => {
    const lock = lockOf();
    const controller = new AbortController();
    const [hold, inner] = await lock.withLock(
      (hold) => [hold, lock.withLock(() => aborted(controller.signal))] as const,
    );
    expect(hold.held).to.equal(true);
    expect(await lockOf().tryAcquire()).to.equal(null);
    controller.abort();
    await inner;
    expect(await clients.keys()).to.eql([]);
  });

  it('is kept when the inner call throws', async () => {
    const lock = lockOf();
    await lock.withLock(async (hold) => {
      expect(await rejection(lock.withLock(() => Promise.reject('mine')))).to.equal('mine');
      expect(hold.held).to.equal(true);
    });
  });

  it('takes a new hold for work that outlives the one that started it', async () => {
    const client = clients.connect();
    const lock = lockOf('job', client);
    await lockOf('x', client).withLock(async () => {
      const [first, later] = await lock.withLock(
        (hold) => [hold, next(lock, 'released').then(() => lock.withLock((h) => h.token))] as const,
      );
      expect(await later).to.be.above(first.token);
    });
  });

  it('refuses a nested call once the hold is lost, and takes no new hold for it', async () => {
    const client = clients.connect();
    const lock = lockOf('job', client);
    const outer = lock.withLock(async (hold) => {
      await client.forceRelease('job', hold.token);
      await aborted(hold.signal);
      return rejection(lock.withLock(() => 'ran'));
    });
    expect((await rejection(outer)).value).to.include({ reason: 'revoked', completed: false });
  });

  it('reports no success for an inner call that blocked past its deadline', async () => {
    const lock = new Lock(clients.connect(), 'job', { reentrant: true, stallTimeoutMs: 300 });
    const block = () => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 350);
    const outer = lock.withLock(() => rejection(lock.withLock(block)));
    expect((await rejection(outer)).value).to.include({ reason: 'stalled' });
  });

  it("heeds the inner call's signal for as long as that call runs", async () => {
    const lock = lockOf();
    await lock.withLock(async (hold) => {
      const early = lock.withLock(() => 'ran', { signal: AbortSignal.abort('early') });
      expect(await rejection(early)).to.equal('early');
      const [late, during] = [new AbortController(), new AbortController()];
      await lock.withLock(() => undefined, { signal: late.signal });
      late.abort('late');
      await lock.withLock(() => during.abort('during'), { signal: during.signal });
      expect(hold.signal.reason).to.equal('during');
    });
  });

  it('lets a reader join a reader or a writer, and refuses an upgrade', async () => {
    const lock = lockOf();
    const nest = (outer: any, inner: any) =>
      lock.withLock(() => lock.withLock(() => 'ran', { mode: inner }), { mode: outer });
    expect([await nest('shared', 'shared'), await nest('exclusive', 'shared')]).to.eql([
      'ran',
      'ran',
    ]);
    expect(`${await rejection(nest('shared', 'exclusive'))}`).to.match(/^RangeError.*upgraded/);
  });

  it('joins a hold of more names, and refuses one that it overlaps only in part', async () => {
    const client = clients.connect();
    await lockOf(['a', 'b'], client).withLock(async (outer) => {
      expect(await lockOf('b', client).withLock((hold) => hold)).to.equal(outer);
      const error = await rejection(lockOf(['b', 'c'], client).withLock(() => 'ran'));
      expect(`${error}`).to.match(/^RangeError.*only in part/);
    });
  });

  it('lets once join too', async () => {
    const lock = lockOf();
    const run = () => lock.withLock(() => lock.runOnce('run', () => lock.withLock(() => 1)));
    expect([await run(), await run()]).to.eql([{ ran: true, value: 1 }, { ran: false }]);
  });

  it('refuses a nested call of a lost hold, although the outer call has long given up', async () => {
    const client = clients.connect();
    const lock = new Lock(client, 'job', { reentrant: true, ttlMs: 1000 });
    let resume!: () => void;
    let nested!: Promise<unknown>;
    const outer = lock.withLock(async (hold) => {
      const hung = new Promise<void>((resolve) => (resume = resolve));
      await client.forceRelease('job', hold.token);
      await (nested = hung.then(() => lock.withLock(() => 'wrote what it read before the loss')));
    });
    expect(await rejection(outer)).to.include({ reason: 'revoked', completed: false });
    await new Lock(clients.connect(), 'job').withLock(() => 'a successor');
    resume();
    expect(await rejection(nested)).to.include({ code: 'LOCK_LOST' });
  });
});
