// Partitions: how long one is idle as it moves, how soon a group settles, and what a join costs.
// The workers have a client each, and share this process.
import { setTimeout as sleep } from 'node:timers/promises';
import { LockClient, Partitions } from '../lib';
import { countRequests, noRequests } from '../spec/partitions/requests';
import { until } from '../spec/support';
import { aborted } from '../spec/support/clients';
import { median, percentile, printTable, withEtcd } from './support';

const ROUNDS = 5;
/** Long enough for the watch that each new hold starts, which belongs to the cost of its move. */
const QUIET_MS = 500;

class Group {
  readonly requests = noRequests();
  /** From the return of each callback to the start of the next on its partition. */
  idleMs: number[] = [];
  lastStartAt = 0;
  readonly #returnedAt = new Map<number, number>();
  readonly #workers: { client: LockClient; run: Promise<void>; owned: Set<number> }[] = [];

  constructor(
    private readonly hosts: string[],
    private readonly count: number,
  ) {}

  join(): void {
    const client = countRequests(new LockClient({ hosts: this.hosts }), this.requests);
    const owned = new Set<number>();
    const partitions = new Partitions(client, 'orders', { count: this.count });
    const run = partitions.run(async (hold, partition) => {
      this.lastStartAt = performance.now();
      const returnedAt = this.#returnedAt.get(partition);
      if (returnedAt !== undefined) this.idleMs.push(this.lastStartAt - returnedAt);
      owned.add(partition);
      await aborted(hold.signal);
      owned.delete(partition);
      this.#returnedAt.set(partition, performance.now());
    });
    this.#workers.push({ client, run, owned });
  }

  /** Closes the oldest workers, as a rolling deploy does. */
  async leave(workers: number): Promise<void> {
    const leavers = this.#workers.splice(0, workers);
    await Promise.all(leavers.flatMap(({ client, run }) => [client.close(), run]));
  }

  async settled(): Promise<void> {
    await until(() => {
      const shares = this.#workers.map(({ owned }) => owned.size);
      const even = Math.max(...shares) - Math.min(...shares) <= 1;
      return even && shares.reduce((sum, share) => sum + share) === this.count;
    });
    await sleep(QUIET_MS);
  }

  async measure(change: () => unknown) {
    this.idleMs = [];
    Object.assign(this.requests, noRequests());
    const startedAt = performance.now();
    await change();
    await this.settled();
    const { idleMs, requests } = this;
    return { idleMs, moved: idleMs.length, settleMs: this.lastStartAt - startedAt, ...requests };
  }
}

async function rowsOf(hosts: string[], count: number, workers: number) {
  const group = new Group(hosts, count);
  for (let started = 1; started < workers; started++) group.join();
  await group.settled();
  const [joins, leaves] = [[], []] as Awaited<ReturnType<Group['measure']>>[][];
  for (let round = 0; round < ROUNDS; round++) {
    joins!.push(await group.measure(() => group.join()));
    leaves!.push(await group.measure(() => group.leave(1)));
  }
  await group.leave(workers);
  return Object.entries({ join: joins!, leave: leaves! }).map(([change, samples]) => {
    const idleMs = samples.flatMap((sample) => sample.idleMs);
    const counts = (['moved', 'transactions', 'operations', 'watches'] as const).map((field) =>
      median(samples.map((sample) => sample[field])),
    );
    const slowestMs = Math.max(...samples.map(({ settleMs }) => settleMs));
    return [
      String(count),
      workers,
      change,
      median(idleMs),
      percentile(idleMs, 0.99),
      slowestMs,
      ...counts,
    ];
  });
}

export async function partitions(): Promise<void> {
  const rows = await withEtcd({}, async ({ hosts }) => [
    ...(await rowsOf(hosts, 64, 4)),
    ...(await rowsOf(hosts, 256, 32)),
    ...(await rowsOf(hosts, 1024, 32)),
  ]);
  const head = [
    'partitions',
    'workers',
    'change',
    'idle p50 ms',
    'idle p99 ms',
    'settled, worst ms',
  ];
  printTable(
    `Partitions: ${ROUNDS} joins and leaves of one worker, with the median of each count`,
    [[...head, 'moved', 'transactions', 'operations', 'watches'], ...rows],
  );
}
