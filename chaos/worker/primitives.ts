import assert from 'node:assert/strict';
import { randomInt } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { Election, Lock, LockUnavailableError, Semaphore } from 'etcd-fenced-lock';
import type { Hold, LockName } from 'etcd-fenced-lock';
import { now } from '../history';
import { LONG_HOLDS, LONG_TTL_MS, PERMITS, type Primitive } from '../plan';
import { client, dwell, job, LEASE, patience, record, think, witness } from './context';
import { takePartInSchedule } from './scheduled-job';

const ACCOUNTS = 4;
/** The workers' cron fires this often, and each of them tries to run each firing. */
const CRON_MS = 1000;

const document = new Lock(client, 'document', LEASE);
const semaphore = new Semaphore(client, 'semaphore', { ...LEASE, permits: PERMITS });
const reentrant = new Lock(client, 'reentrant', { ...LEASE, reentrant: true });
const election = new Election(client, 'election', LEASE);
const cron = new Lock(client, 'cron', LEASE);

/** One call of each primitive. */
export const primitives: Record<Primitive, () => Promise<unknown>> = {
  'readers and writers'() {
    const mode = randomInt(3) ? 'shared' : 'exclusive';
    return document.withLock((hold) => witness(hold, mode), { ...patience(), mode });
  },

  semaphore: () => semaphore.withPermit((hold) => witness(hold, 'semaphore'), patience()),

  'several names'() {
    const names = Array.from({ length: 3 }, () => `account-${randomInt(ACCOUNTS)}`);
    const lock = new Lock(client, names, LEASE);
    return lock.withLock((hold) => witness(hold, 'exclusive'), patience());
  },

  reentrant: () =>
    reentrant.withLock(
      (outer) =>
        witness(outer, 'exclusive', async () => {
          await reentrant.withLock((inner) => assert.equal(inner.token, outer.token));
          await dwell(outer);
          outer.throwIfLost(); // With the reason `released`, had the inner call let go.
        }),
      patience(),
    ),

  election: () =>
    election.run((hold) => {
      record({ is: 'leader', leader: job.worker, token: hold.token });
      return witness(hold, 'exclusive');
    }),

  schedule: takePartInSchedule,

  async once() {
    const firing = Math.ceil(now() / CRON_MS);
    await sleep(firing * CRON_MS - now());
    const runId = String(firing);
    const result = await cron.runOnce(runId, async (hold) => {
      record({ is: 'run', runId, token: hold.token });
      await witness(hold, 'exclusive');
      return hold.token;
    });
    record(result.ran ? { is: 'recorded', runId, token: result.value } : { is: 'skipped', runId });
  },
};

/** One that every worker competes for, and one of this process's own. */
export const LONG_NAMES = [LONG_HOLDS, `${LONG_HOLDS} of ${process.pid}`];

/** Keeps a lock with a long TTL, and makes progress, until it is lost or `signal` aborts. */
export async function holdLong(name: string, signal: AbortSignal): Promise<void> {
  async function keep(hold: Hold<LockName>): Promise<void> {
    for (; !hold.signal.aborted; await think()) hold.progress();
  }
  await new Lock(client, name, { ttlMs: LONG_TTL_MS })
    .withLock((hold) => witness(hold, 'exclusive', keep), { signal })
    .catch((error: unknown) => {
      if (error !== signal.reason) throw error;
    });
}

/** Ends when the client closes. */
export async function observeLeaders(): Promise<void> {
  let answered = false;
  try {
    for await (const seen of election.observe()) {
      answered = true;
      if (seen) record({ is: 'leader', leader: seen.holder, token: seen.token });
    }
  } catch (error) {
    // A worker that starts in an outage cannot tell it from a wrong address.
    if (answered || !(error instanceof LockUnavailableError)) throw error;
    await observeLeaders();
  }
}
