// A computation keeps the event loop busy for longer than the TTL, so no timer can renew its lock.
// It reports progress, and that is enough: a thread renews the lock until the loop turns again.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { createHash } from 'node:crypto';
import { Lock, LockClient } from 'etcd-fenced-lock';
import { startEtcd } from '../spec/support/index.js';

const etcd = await startEtcd();
const client = new LockClient({ hosts: etcd.hosts });
const TTL_MS = 5_000;

await new Lock(client, 'report', { ttlMs: TTL_MS }).withLock((hold) => {
  let digest = Buffer.alloc(32);
  for (let second = 1; second <= 7; second++) {
    for (const end = performance.now() + 1000; performance.now() < end;) {
      digest = createHash('sha256').update(digest).digest();
      hold.progress();
    }
    console.log(
      `${second} s of computing: the hold is good for ${Math.round(hold.remainingMs)} ms`,
    );
  }

  // One synchronous step that cannot report progress gets a time limit of its own.
  hold.blockFor(() => execFileSync('sleep', ['6']), { timeoutMs: 60_000 });
  console.log('6 s in a child process: the lock is still held');
  assert.ok(hold.held);
});

await client.close();
await etcd.stop();
