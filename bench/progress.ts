// What `hold.progress()` costs an inner loop.
import { Lock, LockClient, type Hold } from 'etcd-fenced-lock';
import { setImmediate } from 'node:timers/promises';
import { median, printTable, withEtcd } from './support';

const CALLS = 200_000;
const ROUNDS = 15;

/** The median of several rounds. Each is too short to make a renewal late. */
async function nanosecondsOf(call: () => unknown, around: (round: () => void) => void) {
  const samples: number[] = [];
  while (samples.length < ROUNDS) {
    around(() => {
      const start = performance.now();
      for (let count = 0; count < CALLS; count++) call();
      samples.push(((performance.now() - start) * 1e6) / CALLS);
    });
    await setImmediate();
  }
  return median(samples);
}

async function rowOf(hold: Hold, title: string, call: () => unknown) {
  const usual = await nanosecondsOf(call, (round) => round());
  const blocked = await nanosecondsOf(call, (round) => hold.blockFor(round, { timeoutMs: 60_000 }));
  return [title, usual, blocked];
}

export function progress(): Promise<void> {
  return withEtcd({}, async (etcd) => {
    await using client = new LockClient(etcd.options);
    await using hold = await new Lock(client, 'job').acquire();
    printTable('Nanoseconds for each call', [
      ['', 'as a rule', 'while the heartbeat thread renews'],
      await rowOf(hold, '`hold.progress()`', hold.progress),
      await rowOf(hold, '`hold.held`', () => hold.held),
    ]);
  });
}
