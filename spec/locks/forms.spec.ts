import { expect } from 'chai';
import { getEventListeners } from 'node:events';
import { Election, Lock, LockClosedError, LockHeldError, Semaphore } from '../../lib';
import type { Hold, LockClient, LockName, LockOptions, WaitOptions } from '../../lib';
import type { LockEmitter } from '../../lib/locks/events';
import { rejection, until, useEtcd } from '../support';
import { aborted, next, useClients } from '../support/clients';

type Work = (hold: Hold<LockName>) => unknown;
type Form = (
  client: LockClient,
  options: LockOptions,
) => [LockEmitter, (work: Work, options?: WaitOptions) => Promise<unknown>];

/** Each way to run work that has to wait for an exclusive hold of `job`. */
const FORMS: Record<string, Form> = {
  'a shared lock'(client, options) {
    const lock = new Lock(client, 'job', options);
    return [lock, (work, wait) => lock.withLock(work, { ...wait, mode: 'shared' })];
  },
  'a lock of several names'(client, options) {
    const lock = new Lock(client, ['other', 'job'], options);
    return [lock, (work, wait) => lock.withLock(work, wait)];
  },
  'a reentrant lock'(client, options) {
    const lock = new Lock(client, 'job', { ...options, reentrant: true });
    return [lock, (work, wait) => lock.withLock(() => lock.withLock(work), wait)];
  },
  runOnce(client, options) {
    const lock = new Lock(client, 'job', options);
    return [
      lock,
      (work, wait) => lock.runOnce('run', work, wait).then((run) => run.ran && run.value),
    ];
  },
  'a semaphore'(client, options) {
    const semaphore = new Semaphore(client, 'job', { ...options, permits: 2 });
    return [semaphore, (work, wait) => semaphore.withPermit(work, wait)];
  },
  'an election'(client, options) {
    const election = new Election(client, 'job', options);
    return [election, (work, wait) => election.run(work, wait)];
  },
};

describe('every form', () => {
  const clients = useClients(useEtcd());
  let blocker: Hold | undefined;
  const block = async () =>
    (blocker = await new Lock(clients.connect({ holder: 'first' }), 'job').acquire());
  const entries = async () => (await clients.keys()).filter((key) => !key.includes('%%'));
  const never = () => expect.fail('The work ran');

  for (const [title, form] of Object.entries(FORMS)) {
    describe(title, () => {
      afterEach(() => blocker?.release());

      it('waits its turn, returns the value, tells its listeners and leaves nothing', async () => {
        const first = await block();
        const [emitter, run] = form(clients.connect(), {});
        const events = Promise.all([next(emitter, 'acquired'), next(emitter, 'released')]);
        const { signal } = new AbortController();
        const result = run((hold) => [first.held, hold.token], { signal });
        const { token } = await next(emitter, 'queued');
        await first.release();
        expect(await result).to.eql([false, token]);
        for (const event of await events) expect(event.token).to.equal(token);
        expect(await entries()).to.eql([]);
        expect(getEventListeners(signal, 'abort')).to.eql([]);
      });

      it("passes on the work's error, and releases", async () => {
        const [, run] = form(clients.connect(), {});
        const error = new Error('mine');
        expect(await rejection(run(() => Promise.reject(error)))).to.equal(error);
        expect(await entries()).to.eql([]);
      });

      it('gives up at its timeout, and tries once where that is zero', async () => {
        await block();
        const [emitter, run] = form(clients.connect(), {});
        const failed = next(emitter, 'failed');
        const error = await rejection(run(never, { timeoutMs: 0 }));
        expect(error).to.be.instanceOf(LockHeldError).and.include({ holder: 'first' });
        expect((await failed).error).to.equal(error);
        // On a busy machine, the time can be up before etcd has answered.
        await until(async () => (await rejection(run(never, { timeoutMs: 50 }))).holder);
        await until(async () => (await entries()).length === 1);
      });

      it("ends its wait with the signal's reason", async () => {
        await block();
        const [emitter, run] = form(clients.connect(), {});
        const controller = new AbortController();
        emitter.on('queued', () => controller.abort('enough'));
        expect(await rejection(run(never, { signal: controller.signal }))).to.equal('enough');
        await until(async () => (await entries()).length === 1);
      });

      it("aborts the hold's signal with the caller's, and keeps the hold", async () => {
        const [, run] = form(clients.connect(), {});
        const controller = new AbortController();
        let seen: unknown;
        const work: Work = (hold) => {
          controller.abort('enough');
          return (seen = [hold.signal.reason, hold.held]);
        };
        const outcome = await run(work, { signal: controller.signal }).catch((error) => error);
        expect(seen).to.eql(['enough', true]);
        // A run that was aborted is not recorded, so it must not look like a success.
        expect(outcome).to.equal(title === 'runOnce' ? 'enough' : seen);
      });

      it('ends its wait when the client closes', async () => {
        await block();
        const client = clients.connect();
        const [emitter, run] = form(client, {});
        emitter.on('queued', () => client.close());
        expect(await rejection(run(never))).to.be.instanceOf(LockClosedError);
      });

      for (const reason of ['revoked', 'stalled']) {
        it(`is told when it is ${reason}, and reports no success`, async () => {
          const client = clients.connect();
          const [emitter, run] = form(client, reason === 'stalled' ? { stallTimeoutMs: 200 } : {});
          const lost = next(emitter, 'lost');
          const controller = new AbortController();
          const work: Work = async (hold) => {
            if (reason === 'revoked') await client.forceRelease('job', hold.token);
            controller.abort(await aborted(hold.signal)); // An election would campaign again.
          };
          const error = await rejection(run(work, { signal: controller.signal }));
          expect(error).to.include({ code: 'LOCK_LOST', reason });
          expect((await lost).error).to.include({ reason });
          // The history of a failed run stays, and no record of success may.
          await until(async () => (await clients.keys()).every((key) => key.includes('%%/once-')));
        });
      }

      it('tells of its renewals', async () => {
        const [emitter, run] = form(clients.connect(), { ttlMs: 4000 });
        expect(await run(() => next(emitter, 'renewed')))
          .to.have.property('remainingMs')
          .above(0);
      });

      it('refuses bad arguments before any I/O', async () => {
        const client = clients.connect();
        await client.close();
        expect(() => form(client, { ttl: 1 } as any)).to.throw(TypeError, 'no option "ttl"');
        expect(() => form(client, { ttlMs: 1 })).to.throw(RangeError, 'ttlMs');
        const [, run] = form(client, {});
        expect(`${await rejection(run(never, { timeoutMs: -1 }))}`).to.match(/^RangeE.*timeoutMs/);
        expect(`${await rejection(run(never, { wait: 1 } as any))}`).to.match(/^TypeE.*"wait"/);
      });
    });
  }
});
