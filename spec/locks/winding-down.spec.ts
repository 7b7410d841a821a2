import { expect } from 'chai';
import { Lock, LockClient } from '../../lib';
import { systemClock } from '../../lib/clock';
import { Database } from '../../lib/testing/memory/database';
import { MemoryStore } from '../../lib/testing/memory/store';
import { next } from '../support/clients';

describe('a lost hold that is never released', () => {
  it('lets close() end although its lease runs out while it winds down', async () => {
    let pausedMs = 0;
    const clock = { ...systemClock, now: () => systemClock.now() + pausedMs };
    const client = new LockClient({}, { store: new MemoryStore(new Database(clock.now)), clock });
    const hold = await new Lock(client, 'job', { ttlMs: 3000 }).acquire();
    const closed = client.close({ graceMs: 0 });
    await next(client, 'lost');
    pausedMs = 3000;
    await closed;
    expect(hold.signal.reason).to.include({ reason: 'closed' });
  });
});
