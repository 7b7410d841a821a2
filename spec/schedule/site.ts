import { LockClient, Schedule } from '../../lib';
import type { Hold, RunInfo, ScheduledRun, ScheduleOptions } from '../../lib';
import type { Clock } from '../../lib/clock';
import { KEYS_PER_LEASE, type Store } from '../../lib/store/store';
import { Database } from '../../lib/testing/memory/database';
import { MemoryStore } from '../../lib/testing/memory/store';
import { Scheduler } from '../simulation/scheduler';

export const MINUTE = 60_000;
export const HOUR = 60 * MINUTE;
export const DAY = 24 * HOUR;
/** Where the scheduler's virtual time starts. */
export const START = Date.UTC(2030, 0, 1);

const MAX_STEPS = 200_000;

export type Job = (hold: Hold, run: ScheduledRun<any>, replica: Replica) => unknown;
export type ReplicaOptions = Partial<ScheduleOptions> & { skewMs?: number; job?: Job };

/** One call of a job. `at` is the true time. */
export interface Call {
  readonly id: string;
  readonly attempt: number;
  readonly holder: string;
  readonly at: number;
}

/** A process with a clock of its own. Once it has crashed, none of its callbacks is called. */
export class Replica implements Clock {
  readonly client: LockClient;
  readonly stopping = new AbortController();
  readonly events: { event: string; [field: string]: any }[] = [];
  schedule!: Schedule;
  ended: Promise<void> | undefined;
  crashed = false;

  constructor(
    private readonly site: Site,
    readonly holder: string,
    public skewMs: number,
  ) {
    this.client = new LockClient({ holder }, { store: this.#connect(), clock: this });
  }

  now = () => this.site.scheduler.now;
  defer = (callback: () => void) => void this.after(0, callback);
  sleep = (ms: number) => new Promise<void>((resolve) => this.after(ms, resolve));

  after(ms: number, callback: () => void) {
    const event = this.site.scheduler.after(Math.max(ms, 0), () => {
      this.site.running = this;
      if (!this.crashed) callback();
    });
    return { cancel: () => void (event.run = undefined) };
  }

  /** For a job to return, so that it ends its process. */
  crash(): Promise<never> {
    this.crashed = true;
    return new Promise(() => undefined);
  }

  #connect(): Store {
    const memory = new MemoryStore(this.site.database);
    const send =
      (method: 'txn' | 'grant' | 'keepAlive' | 'describe' | 'revoke') => async (argument: any) => {
        await this.sleep(1);
        return memory[method](argument as never) as any;
      };
    return {
      hosts: memory.hosts,
      clusterId: 'site',
      keysPerLease: KEYS_PER_LEASE,
      txn: send('txn'),
      grant: send('grant'),
      keepAlive: send('keepAlive'),
      describe: send('describe'),
      revoke: send('revoke'),
      watch: (request, hint) => memory.watch(request, (...news) => this.defer(() => hint(...news))),
      close: () => memory.close(),
    };
  }
}

/** Replicas of the schedule `job` on one store in memory, in virtual time. Days take moments. */
export class Site {
  readonly scheduler = new Scheduler(1);
  /** The time that etcd has not counted. */
  #lostMs = 0;
  readonly database = new Database(() => this.scheduler.now - this.#lostMs);
  readonly calls: Call[] = [];
  running: Replica | undefined;
  readonly #observer = new Replica(this, 'observer', 0);
  #replicas = 0;

  constructor(private readonly defaults: ReplicaOptions = {}) {}

  get ids(): string[] {
    return this.calls.map(({ id }) => id);
  }

  start(given: ReplicaOptions = {}): Replica {
    const { skewMs = 0, job, ...options } = { ...this.defaults, ...given };
    const replica = new Replica(this, `r${++this.#replicas}`, skewMs);
    const schedule = new Schedule(replica.client, 'job', { cron: '0 * * * *', ...options });
    for (const event of ['attemptFailed', 'runFailed', 'clockSkew'] as const) {
      schedule.on(event, (payload: object) => replica.events.push({ event, ...payload }));
    }
    const work = (hold: Hold, run: ScheduledRun) => {
      const { id, attempt } = run;
      this.calls.push({ id, attempt, holder: replica.holder, at: START + this.scheduler.now });
      return job?.(hold, run, replica);
    };
    replica.schedule = schedule;
    replica.defer(() => (replica.ended = schedule.run(work, { signal: replica.stopping.signal })));
    return replica;
  }

  /** Stops replicas by their signals, and checks that `run` resolves. */
  async stop(...replicas: Replica[]): Promise<void> {
    await this.call(async () => {
      for (const { stopping } of replicas) stopping.abort();
      await Promise.all(replicas.map(({ ended }) => ended));
    });
  }

  pass(ms: number): Promise<void> {
    return this.call(() => this.#observer.sleep(ms));
  }

  /** Lets time pass with etcd switched off. No replica may be running. */
  async passWithoutEtcd(ms: number): Promise<void> {
    await this.pass(ms);
    this.loseTime(ms);
    this.database.term++;
  }

  /** Makes etcd's count of time fall behind, as when its machine has been suspended. */
  loseTime(ms: number): void {
    this.#lostMs += ms;
  }

  /** Runs virtual time until `task` has settled. */
  async call<T>(task: (client: LockClient) => Promise<T>): Promise<T> {
    let result: Promise<T> | undefined;
    let settled = false;
    this.scheduler.after(0, () => {
      Date.now = () => START + Math.floor(this.scheduler.now) + (this.running?.skewMs ?? 0);
      this.running = this.#observer;
      result = task(this.#observer.client);
      void Promise.allSettled([result]).then(() => (settled = true));
    });
    const limit = this.scheduler.steps + MAX_STEPS;
    await this.scheduler.run(() => settled || this.scheduler.steps > limit);
    if (!settled) throw new Error('The task hangs, or a replica is in a busy loop');
    return result!;
  }

  /** Oldest first. */
  history(): Promise<RunInfo[]> {
    return this.call(async (client) => {
      const runs: RunInfo[] = [];
      for await (const run of client.runs('job')) runs.unshift(run);
      return runs;
    });
  }

  async states(): Promise<string[]> {
    return (await this.history()).map(({ state }) => state);
  }
}

/** The ids of the runs that are due at these hours after the start. */
export const hours = (...counts: number[]) =>
  counts.map((count) => new Date(START + count * HOUR).toISOString());
