import { createHash } from 'node:crypto';
import { type Hold, Lock, LockError, type LockName } from 'etcd-fenced-lock';
import { now } from '../history';
import { client, cue, cues, LEASE, witness } from './context';

/** CPU-bound work, which never lets the event loop turn. The worker's other holds and waiters go on. */
async function compute(hold: Hold<LockName>, ms: number): Promise<void> {
  let digest = Buffer.alloc(32);
  for (const end = now() + ms; now() < end && hold.held; hold.progress()) {
    digest = createHash('sha256').update(digest).digest();
  }
}

export function computeOnCue(): void {
  const lock = new Lock(client, 'computation', LEASE);
  cues.on('line', () => {
    const { computeMs } = cue;
    if (!computeMs) return;
    lock
      .withLock((hold) => witness(hold, 'exclusive', () => compute(hold, computeMs)))
      .catch((error: unknown) => {
        // A loss is recorded by the client's listener, and judged by the checker.
        if (!(error instanceof LockError)) throw error;
      });
  });
}
