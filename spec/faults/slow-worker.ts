// A process whose event loop is blocked, or that is frozen. It prints how its calls ended.
import { createInterface } from 'node:readline';
import { setImmediate } from 'node:timers/promises';
import { Lock, LockClient } from '../../lib';

const [role, ttlMs] = [process.argv[2] as keyof typeof roles, Number(process.argv[3])];
const client = new LockClient();
const block = (ms: number) => Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, ms);
const outcomeOf = (call: Promise<unknown>) => call.then(() => 'done', String);

const roles = {
  /** Works in synchronous slices for longer than the TTL. */
  async slices() {
    const work = new Lock(client, 'job', { ttlMs }).withLock(async (hold) => {
      for (let workedMs = 0; workedMs < 1.2 * ttlMs; workedMs += 2100) {
        block(2100);
        hold.progress();
        await setImmediate();
      }
    });
    console.log(await outcomeOf(work));
  },

  /** Makes its first call while other code keeps the event loop busy. */
  async busy() {
    let outcome: string | undefined;
    void outcomeOf(new Lock(client, 'job').withLock(() => undefined)).then((it) => (outcome = it));
    while (!outcome) await setImmediate(block(700));
    console.log(outcome);
  },

  /** Takes a free lock for each line of its input, which says how long it may wait. */
  async onRequest() {
    for await (const line of createInterface(process.stdin)) {
      const call = new Lock(client, 'job').withLock(() => undefined, { timeoutMs: Number(line) });
      console.log(await outcomeOf(call));
    }
  },
};

void roles[role]();
