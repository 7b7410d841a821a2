// Each primitive under contention, with a millisecond of work for each grant.
import { setTimeout as sleep } from 'node:timers/promises';
import { Election, Lock, LockClient, Semaphore } from 'etcd-fenced-lock';
import { Etcd3 } from 'etcd3';
import { interleave, measure, median, percentile, printSamples, withEtcd } from './support';
import type { Sample } from './support';

const ROUND_MS = 500;
const ROUNDS = 3;
/** The contenders are spread over this many clients, so that all of them queue in etcd. */
const MAX_CLIENTS = 20;

const work = () => sleep(1);
let turn = 0;

const FORMS: Record<string, (client: LockClient) => Promise<unknown>> = {
  exclusive: (client) => new Lock(client, 'exclusive').withLock(work),
  'shared, all readers': (client) => new Lock(client, 'read').withLock(work, { mode: 'shared' }),
  'shared, 1 writer in 10': (client) =>
    new Lock(client, 'mixed').withLock(work, { mode: ++turn % 10 ? 'shared' : 'exclusive' }),
  'semaphore of 10': (client) => new Semaphore(client, 'ten', { permits: 10 }).withPermit(work),
  '2 names of 10': (client) =>
    new Lock(client, [`n${++turn % 10}`, `n${(turn * 3 + 1) % 10}`]).withLock(work),
  'reentrant, nested'(client) {
    const lock = new Lock(client, 'reentrant', { reentrant: true });
    return lock.withLock(() => lock.withLock(work));
  },
  'once, new ids': (client) => new Lock(client, 'new').runOnce(`run-${++turn}`, work),
  'once, skipped': (client) => new Lock(client, 'old').runOnce('run', work),
};

type Term = (candidate: number, lead: () => Promise<void>) => Promise<unknown>;

/** Its latencies are the gaps from the end of one leader's work to the start of the next one's. */
async function handOver(candidates: number, term: Term): Promise<Sample> {
  const gaps: number[] = [];
  let endedAt: number | undefined;
  const lead = async () => {
    if (endedAt !== undefined) gaps.push(performance.now() - endedAt);
    await work();
    endedAt = performance.now();
  };
  const { perSecond } = await measure(candidates, ROUND_MS, (candidate) => term(candidate, lead));
  return { perSecond, p50Ms: median(gaps), p99Ms: percentile(gaps, 0.99) };
}

export async function primitives(contenders: number): Promise<void> {
  await withEtcd({}, async (etcd) => {
    const length = Math.min(contenders, MAX_CLIENTS);
    const clients = Array.from({ length }, () => new LockClient(etcd.options));
    const peers = Array.from({ length }, () => new Etcd3(etcd.options));

    const forms = Object.entries(FORMS).map(([name, cycle]) => [
      name,
      () => measure(contenders, ROUND_MS, (worker) => cycle(clients[worker % length]!)),
    ]);
    const grants = await interleave(Object.fromEntries(forms), ROUNDS);
    printSamples(`Grants: ${contenders} contenders`, grants);

    const ours: Term = (index, lead) => new Election(clients[index % length]!, 'leader').run(lead);
    const theirs: Term = async (index, lead) => {
      const campaign = peers[index % length]!.election('leader').campaign(`${index}`);
      await campaign.wait();
      await lead();
      await campaign.resign();
    };
    const elections = {
      Election: () => handOver(contenders, ours),
      "etcd3's Election": () => handOver(contenders, theirs),
    };
    printSamples(`Terms: ${contenders} candidates`, await interleave(elections, ROUNDS));

    for (const peer of peers) peer.close();
    await Promise.all(clients.map((client) => client.close()));
  });
}
