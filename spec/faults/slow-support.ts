import { expect } from 'chai';
import { type Hold, Lock, type LockClient } from '../../lib';
import { renewal } from './support';

/** For the full sizes and times: FULL_SIZE=1 npx mocha 'spec/faults/slow-*.spec.ts' */
export const sized = <T>(short: T, full: T): T => (process.env.FULL_SIZE ? full : short);

/** Runs `trouble` beside an unrelated hold of the same client, which must be renewed afterwards. */
export async function besideAHold(
  client: LockClient,
  trouble: (hold: Hold) => Promise<unknown>,
  ttlMs?: number,
): Promise<void> {
  const lock = new Lock(client, 'bystander', { ttlMs, stallTimeoutMs: Infinity });
  await lock.withLock(async (hold) => {
    await trouble(hold);
    await renewal(lock, hold);
    expect(await client.isCurrent(hold.name, hold.token)).to.equal(true);
  });
}
