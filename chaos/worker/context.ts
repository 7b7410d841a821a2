import { randomInt } from 'node:crypto';
import { writeSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { setImmediate, setTimeout as sleep } from 'node:timers/promises';
import { type Hold, LockClient, type LockName, type WaitOptions } from 'etcd-fenced-lock';
import { type Fact, type Mode, now, stamp } from '../history';
import { type Cue, type Job, LONG_HOLDS, LONG_TTL_MS, STALL_TIMEOUT_MS, TTL_MS } from '../plan';

/** Well inside the margin by which a holder should learn of its loss first. */
const LOOK_EVERY_MS = 50;

export const job: Job = JSON.parse(process.argv[2] ?? '');
export const client = new LockClient({
  hosts: job.hosts,
  holder: job.worker,
  unavailableTimeoutMs: TTL_MS, // Shorter than many faults, so that calls also fail half-way.
});
export const LEASE = { ttlMs: TTL_MS, stallTimeoutMs: STALL_TIMEOUT_MS };

/** The latest cue. */
export let cue: Cue & { at: number } = { at: 0 };
export const cues = createInterface(process.stdin).on('line', (line) => {
  cue = { ...JSON.parse(line), at: now() };
  if (cue.sliceMs) void blockInSlices(cue.sliceMs);
});

async function blockInSlices(sliceMs: number): Promise<void> {
  for (const current = cue; cue === current; await setImmediate()) {
    Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, sliceMs);
  }
}

/** Synchronous, so that the fact is out before the next step, even if this process is killed. */
export function record(fact: Fact): void {
  writeSync(1, `${JSON.stringify(stamp(fact))}\n`);
}

client.on('lost', ({ name, token, error: { reason } }) => {
  const ttlMs = String(name).startsWith(LONG_HOLDS) ? LONG_TTL_MS : TTL_MS;
  record({ is: 'loss', worker: job.worker, names: [name].flat(), token, reason, ttlMs });
});

/** Most callers wait their turn. Some give up, at any point of the acquisition. */
export function patience(): WaitOptions {
  const draw = randomInt(20);
  if (draw === 0) return { timeoutMs: 0 };
  if (draw === 1) return { timeoutMs: randomInt(1, 500) };
  return draw === 2 ? { signal: AbortSignal.timeout(randomInt(500)) } : {};
}

export const think = () => sleep(randomInt(10, 400));

/** Work that does nothing but take time. */
export async function dwell(hold: Hold<LockName>): Promise<void> {
  await think();
  while (hold.held && now() < cue.at + (cue.lingerMs ?? 0)) await sleep(LOOK_EVERY_MS);
}

/** Runs `work`, and records for how long the hold claimed to be held meanwhile. */
export async function witness(
  hold: Hold<LockName>,
  mode: Mode,
  work: (hold: Hold<LockName>) => Promise<unknown> = dwell,
): Promise<void> {
  const since = now();
  let until: number | undefined;
  const look = () => {
    const at = now(); // Taken first: a freeze between these lines must not lengthen the hold.
    if (hold.held) until = at;
  };
  look();
  const timer = setInterval(look, LOOK_EVERY_MS);
  try {
    await work(hold);
  } finally {
    clearInterval(timer);
    look();
    const { worker } = job;
    const [names, token] = [[hold.name].flat(), hold.token];
    if (until !== undefined) record({ is: 'hold', worker, names, mode, token, since, until });
  }
}
