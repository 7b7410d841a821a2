// What happens to the cost as holds, waiters, history and load grow.
import { setTimeout as sleep } from 'node:timers/promises';
import { Lock, LockClient, type Hold } from 'etcd-fenced-lock';
import { timingOf } from '../lib/lease/timing';
import { type Etcd, until } from '../spec/support';
import { figure, measure, median, nothing, printTable, withEtcd } from './support';

const TTL_MS = 10_000;
const MB = 1e6;
const times = <T>(count: number, make: (index: number) => T) =>
  Array.from({ length: count }, (_, index) => make(index));

async function heapBytes(): Promise<number> {
  gc!();
  await sleep(100); // Buffers are freed after a collection, on another thread.
  gc!();
  const { heapUsed, arrayBuffers } = process.memoryUsage();
  return heapUsed + arrayBuffers;
}

async function etcdMetric(etcd: Etcd, name: string, ...labels: string[]): Promise<number> {
  return (await etcd.members[0]!.scrape())(name, ...labels);
}

/** Runs `use` with a client of a new etcd, and prints the figures that it returns. */
function trial(
  title: string,
  use: (client: LockClient, etcd: Etcd) => Promise<Record<string, string | number>>,
  auth = false,
): Promise<void> {
  return withEtcd({ auth }, async (etcd) => {
    const user = auth ? await etcd.addUser('worker', 'locks/') : undefined;
    const client = new LockClient({ ...etcd.options, auth: user });
    await measure(64, 1000, (worker) => new Lock(client, `warm-${worker}`).withLock(nothing));
    printTable(title, [['', 'measured'], ...Object.entries(await use(client, etcd))]);
    await client.close({ graceMs: 0 });
  });
}

/** Takes `count` locks, a few thousand at a time, and keeps them. */
async function takeHolds(client: LockClient, count: number, ttlMs = TTL_MS): Promise<Hold[]> {
  const holds: Hold[] = [];
  let next = 0;
  const take = async () => {
    while (next < count) {
      const lock = new Lock(client, `account-${next++}`, { ttlMs, stallTimeoutMs: Infinity });
      holds.push(await lock.acquire());
    }
  };
  await Promise.all(times(2000, take));
  return holds;
}

const lostOf = (holds: Hold[]) => holds.filter((hold) => !hold.held).length;

/** With `auth`, as a user other than root. */
export function holds(count: number, { ttlMs = TTL_MS, auth = false } = {}): Promise<void> {
  const title = `${figure(count)} holds, TTL ${ttlMs / 1000} s${auth ? ', with auth' : ''}`;
  const keep = async (client: LockClient, etcd: Etcd) => {
    const [heapBefore, startedAt] = [await heapBytes(), performance.now()];
    const taken = await takeHolds(client, count, ttlMs);
    const takenIn = performance.now() - startedAt;
    await sleep(ttlMs);
    const etcdCpu = () => etcdMetric(etcd, 'process_cpu_seconds_total');
    const [ownBefore, etcdBefore] = [process.cpuUsage(), await etcdCpu()];
    await sleep(3 * ttlMs);
    const { user, system } = process.cpuUsage(ownBefore);
    const idle = {
      'seconds to take them': takenIn / 1000,
      'lost after four TTLs': lostOf(taken),
      "client's idle load, % of a core": (user + system) / 10 / (3 * ttlMs),
      "etcd's idle load, % of a core": (100_000 * ((await etcdCpu()) - etcdBefore)) / (3 * ttlMs),
      'heap for each, with its Lock, bytes': ((await heapBytes()) - heapBefore) / taken.length,
      "client's memory, MB": process.memoryUsage.rss() / MB,
      "etcd's memory, MB": (await etcdMetric(etcd, 'process_resident_memory_bytes')) / MB,
    };
    await sleep(ttlMs); // Measuring a large heap has paused this process, which is a fault of its own.
    // Just long enough for a call to go unanswered, after which every watch starts anew.
    const [member] = etcd.members;
    await member!.freeze();
    await sleep(timingOf(ttlMs).failoverMs + 300);
    await member!.thaw();
    await sleep(2 * ttlMs);
    return { ...idle, 'lost after etcd froze for a moment': lostOf(taken) };
  };
  return trial(title, keep, auth);
}

export function drain(): Promise<void> {
  return trial('Callers of one name in one process, grants a second', async (client) => {
    const lock = new Lock(client, 'crowded');
    const rate = async (callers: number) => {
      const startedAt = performance.now();
      await Promise.all(times(callers, () => lock.withLock(nothing)));
      return (1000 * callers) / (performance.now() - startedAt);
    };
    await rate(2000);
    const [before, many, after] = [await rate(1000), await rate(10_000), await rate(1000)];
    return { '1,000 callers': (before + after) / 2, '10,000 callers': many };
  });
}

export function waiters(): Promise<void> {
  return trial('Waiting clients', async (client, etcd) => {
    const calls = () => etcdMetric(etcd, 'grpc_server_msg_received_total');
    const events = () => etcdMetric(etcd, 'etcd_debugging_mvcc_events_total');
    const figures: Record<string, number> = {};
    for (const count of [20, 200]) {
      const others = times(count, () => new LockClient(etcd.options));
      // Long enough that no renewal falls among the requests that are counted.
      const lockOf = (each: LockClient) => new Lock(each, `queue-${count}`, { ttlMs: 600_000 });
      let hold = await lockOf(client).acquire();
      const queued: Promise<Hold>[] = [];
      for (const other of others) {
        queued.push(lockOf(other).acquire());
        await new Promise((resolve) => other.once('queued', resolve));
      }
      await until(async () => (await etcd.metrics()).watchers >= count);
      const samples = { calls: [] as number[], events: [] as number[] };
      for (const turn of queued) {
        const before = [await calls(), await events()] as const;
        await hold.release();
        hold = await turn;
        samples.calls.push((await calls()) - before[0]);
        samples.events.push((await events()) - before[1]);
      }
      await hold.release();
      figures[`${count} waiting: requests for each hand-over`] = median(samples.calls);
      figures[`${count} waiting: watch events for each`] = median(samples.events);
      await Promise.all(others.map((other) => other.close()));
    }
    return figures;
  });
}

export function history(): Promise<void> {
  return trial('One name without compaction, p50 ms a cycle', async (client) => {
    const [used, fresh] = [new Lock(client, 'used'), new Lock(client, 'fresh')];
    for (let cycle = 0; cycle < 100_000; cycle++) await used.withLock(nothing);
    const p50s = { used: [] as number[], fresh: [] as number[] };
    for (let round = 0; round < 5; round++) {
      p50s.used.push((await measure(1, 500, () => used.withLock(nothing))).p50Ms);
      p50s.fresh.push((await measure(1, 500, () => fresh.withLock(nothing))).p50Ms);
    }
    return { 'a new name': median(p50s.fresh), 'after 100,000 cycles': median(p50s.used) };
  });
}

export function names(): Promise<void> {
  return trial("Distinct names, client's heap in MB", async (client) => {
    const figures: Record<string, number> = {};
    let next = 0;
    for (const count of [10_000, 100_000, 1_000_000]) {
      const work = async () => {
        while (next < count) await new Lock(client, `order-${next++}`).withLock(nothing);
      };
      await Promise.all(times(256, work));
      figures[`after ${figure(count)}`] = (await heapBytes()) / MB;
    }
    return figures;
  });
}

export function overload(): Promise<void> {
  return trial('1,000 holds under a flood of 50,000 callers for three TTLs', async (client) => {
    const taken = await takeHolds(client, 1000);
    let failed = 0;
    const flood = await measure(50_000, 3 * TTL_MS, (worker) =>
      new Lock(client, `flood-${worker}`).withLock(nothing).catch(() => failed++),
    );
    return {
      'holds lost': lostOf(taken),
      'callers failed': failed,
      'calls a second': flood.perSecond,
    };
  });
}
