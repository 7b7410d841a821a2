import { expect } from 'chai';
import { FencedError, FencedWriter, Lock, LockClient } from '../../lib';
import { systemClock } from '../../lib/clock';
import { Database } from '../../lib/testing/memory/database';
import { MemoryStore } from '../../lib/testing/memory/store';
import { rejection } from '../support';
import { next } from '../support/clients';

const TTL_MS = 3000;

/** `pause` lets a whole TTL pass before any timer can notice. */
function pausable() {
  let pausedMs = 0;
  const clock = { ...systemClock, now: () => systemClock.now() + pausedMs };
  const store = new MemoryStore(new Database(clock.now));
  const client = new LockClient({}, { store, clock });
  const lock = new Lock(client, 'job', { ttlMs: TTL_MS });
  return { store, client, lock, pause: () => void (pausedMs += TTL_MS + 1) };
}

describe('after a pause of a whole TTL', () => {
  it('close() ends although a hold that it had lost is never released', async () => {
    const { client, lock, pause } = pausable();
    const hold = await lock.acquire();
    const closed = client.close({ graceMs: 0 });
    await next(client, 'lost');
    pause();
    await closed;
    expect(hold.signal.reason).to.include({ reason: 'closed' });
  });

  it('a hold has expired, although a refusal by its target is the first that it hears', async () => {
    const { lock, pause } = pausable();
    const hold = await lock.acquire();
    const refusal = new FencedError(hold.token, hold.token + 1);
    const open = () => (pause(), Promise.reject(refusal));
    expect(await rejection(FencedWriter.open(hold, { open }))).to.equal(refusal);
    expect(hold.signal.reason).to.include({ reason: 'expired' });
  });

  it("a hold has expired, although the refusal of its run's record is the first that it hears", async () => {
    const { store, lock, pause } = pausable();
    const send = store.txn.bind(store);
    store.txn = (txn) => {
      if (txn.success.some((op) => op.op === 'put' && op.key.includes('/once/'))) pause();
      return send(txn);
    };
    expect(await rejection(lock.runOnce('run', () => {}))).to.include({ reason: 'expired' });
  });
});
