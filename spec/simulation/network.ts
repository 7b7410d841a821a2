import { randomUUID } from 'node:crypto';
import { KEYS_PER_LEASE, StoreError } from '../../lib/store/store';
import type {
  Hint,
  KeepAliveResult,
  LeaseId,
  Store,
  Txn,
  WatchRequest,
} from '../../lib/store/store';
import type { Request } from './cluster';
import type { Process } from './process';
import { describeTxn } from './trace';
import type { World } from './world';

const NOTHING = { kvs: [], deleted: 0, succeeded: true, results: [], revision: 0 };
const FATES = [
  ...(['slow request', 'slow request', 'lost request', 'duplicated request'] as const),
  ...(['slow reply', 'lost reply', 'reset', 'pause in flight'] as const),
];
const HINT_FATES = ['lost hint', 'slow hint', 'duplicated hint', 'restarted watch'] as const;
const DELAYS_MS = [10, 100, 600, 1500, 4000, 12_000];
/** The longest wait between two attempts, and for the slow re-read that makes up for a lost hint. */
const BACKOFF_MS = 500;
const REREAD_MS = 5000;

/** How a process's connection behaves until a given time. */
export interface Weather {
  /** `deposed`: it reaches only a leader without a majority, which still acknowledges keepalives. */
  readonly kind: 'storm' | 'partition' | 'refusal' | 'deposed';
  readonly rate: number;
  readonly until: number;
}

/** One process's way to the cluster. Every message has its own latency, so they overtake each other. */
export class Network implements Store {
  readonly hosts = ['simulated'];
  /** Its own, since what the library keeps for a whole process must not join simulated ones. */
  readonly clusterId = randomUUID();
  readonly keysPerLease = KEYS_PER_LEASE;
  weather: Weather = { kind: 'storm', rate: 0, until: 0 };
  /** When a majority last answered it. */
  answeredAt = 0;
  watches = 0;
  /** How many of its requests reach etcd twice. */
  duplicates = 0;
  /** A leader that has been replaced, and will acknowledge the next keepalive all the same. */
  oldLeader: { readonly term: number; readonly afterwards: () => void } | undefined;
  /** A deposed leader has acknowledged a keepalive, so the next that it reaches is a new one. */
  #misled = false;
  #closed = false;

  constructor(
    private readonly world: World,
    private readonly process: Process,
  ) {}

  txn(sent: Txn, timeoutMs: number) {
    const { cluster, referee, sabotage } = this.world;
    if (sabotage?.skips?.(sent))
      return Promise.resolve({ ...NOTHING, term: cluster.database.term });
    const txn = sabotage?.txn?.(sent) ?? sent;
    const label = referee.log ? describeTxn(txn) : '';
    return this.#call(label, timeoutMs, (request) => {
      const result = cluster.txn(txn, request);
      return sabotage?.result?.(txn, result) ?? result;
    });
  }

  grant(ttlSeconds: number, timeoutMs: number) {
    return this.#call('grant', timeoutMs, (request) =>
      this.world.cluster.grant(ttlSeconds, request),
    );
  }

  keepAlive(lease: LeaseId, timeoutMs: number) {
    const { cluster, referee, scheduler, sabotage } = this.world;
    const { database } = cluster;
    const acknowledge = (term: number) =>
      new Promise<KeepAliveResult>((resolve) =>
        this.#deliver(this.#latency(), () => resolve({ term })),
      );
    this.#checkOwn(lease);
    const { oldLeader } = this;
    if (oldLeader) {
      referee.count('keepalive of a replaced leader');
      this.oldLeader = undefined;
      // What is sent along with the keepalive still gets through.
      scheduler.after(0, oldLeader.afterwards);
      return acknowledge(sabotage?.hidesTerms ? database.term : oldLeader.term);
    }
    if (this.#current?.kind === 'deposed') {
      referee.count('keepalive without a majority');
      this.#misled = true;
      return acknowledge(database.term);
    }
    return this.#call('keepAlive', timeoutMs, () =>
      cluster.renew(lease) ? { term: database.term } : undefined,
    );
  }

  describe(lease: LeaseId, timeoutMs: number) {
    const { leases } = this.world.cluster.database;
    return this.#call('describe', timeoutMs, () => leases.describe(lease));
  }

  revoke(lease: LeaseId, timeoutMs: number) {
    this.#checkOwn(lease);
    return this.#call('revoke', timeoutMs, () => this.world.cluster.database.revoke(lease));
  }

  watch(request: WatchRequest, hint: Hint): () => void {
    const { scheduler, cluster, referee } = this.world;
    // A healthy stream keeps its hints in order.
    const latency = this.#latency();
    let open = true;
    let unwatch: (() => void) | undefined;
    const send = (revision: number, key?: string) => {
      const deliver = (ms: number) =>
        this.#deliver(ms, () => {
          if (!open || this.#closed) return;
          referee.log?.(`${this.process.name} hears of ${key ?? request.key} at ${revision}`);
          hint(revision, key);
        });
      const weather = this.#current;
      const fate = weather && weather.kind !== 'storm' ? 'restarted watch' : this.#draw(HINT_FATES);
      if (fate === 'lost hint') return this.process.trouble(REREAD_MS);
      if (fate === 'restarted watch') return start(this.#delay());
      if (fate !== 'slow hint') deliver(latency);
      if (fate) deliver(this.#delay());
    };
    const start = (ms: number) => {
      unwatch?.();
      const weather = this.#current;
      const cutOffMs = weather && weather.kind !== 'storm' ? weather.until - scheduler.now : 0;
      if (cutOffMs > 0) this.process.trouble(cutOffMs + ms);
      scheduler.after(ms + cutOffMs + this.#latency(), () => {
        if (!open) return;
        unwatch = cluster.database.watch(request, ({ revision, row }) => send(revision, row.key));
        send(cluster.database.revision);
      });
    };
    this.watches++;
    start(0);
    return () => {
      if (open) this.watches--;
      open = false;
      unwatch?.();
    };
  }

  close(): void {
    this.#closed = true;
  }

  #call<T>(label: string, timeoutMs: number, apply: (request: Request) => T): Promise<T> {
    if (this.#closed) return Promise.reject(new StoreError('closed', 'the client is closed'));
    const { scheduler, cluster, referee } = this.world;
    const { process } = this;
    const fate = this.#fate();
    const request = { process, label, sentAt: scheduler.now, abandonedAt: Infinity, arrivals: 0 };
    referee.log?.(`${process.name} sends ${label}${fate ? ` (${fate})` : ''}`);
    if (fate) process.trouble(timeoutMs + BACKOFF_MS);
    if (fate === 'duplicated request') this.duplicates++;
    if (fate === 'pause in flight') process.pause(this.#delay());

    return new Promise((resolve, reject) => {
      const broken = fate === 'reset' || fate === 'refused';
      const giveUp = () => {
        request.abandonedAt = scheduler.now;
        process.trouble(BACKOFF_MS);
        referee.log?.(`${process.name} gives up on ${label}`);
        reject(new StoreError('unanswered', fate ?? 'deadline exceeded'));
      };
      const deadline = scheduler.after(broken ? this.#latency() : timeoutMs, giveUp, process);
      const reply = (settle: () => void) => {
        if (request.arrivals > 1 || broken || fate === 'lost reply') return;
        this.#deliver(fate === 'slow reply' ? this.#delay() : this.#latency(), () => {
          if (request.abandonedAt < Infinity) return;
          deadline.run = undefined;
          this.answeredAt = scheduler.now;
          settle();
        });
      };
      const arrive = () => {
        if (this.#misled) this.world.elect();
        this.#misled = false;
        request.arrivals++;
        cluster.cause = request;
        referee.log?.(`  etcd takes ${process.name}'s ${label}`);
        try {
          const result = apply(request);
          reply(() => resolve(result));
        } catch (error) {
          if (!(error instanceof StoreError)) throw error;
          reply(() => reject(error));
        }
      };
      if (fate === 'lost request' || fate === 'refused') return;
      const ms = fate === 'slow request' || fate === 'reset' ? this.#delay() : this.#latency();
      scheduler.after(ms, arrive);
      if (fate === 'duplicated request') scheduler.after(ms + this.#delay(), arrive);
    });
  }

  get #current(): Weather | undefined {
    return this.world.scheduler.now < this.weather.until ? this.weather : undefined;
  }

  #fate() {
    const kind = this.#current?.kind;
    if (kind === 'refusal') return 'refused';
    return kind === 'partition' || kind === 'deposed' ? 'lost request' : this.#draw(FATES);
  }

  #draw<T extends string>(fates: readonly T[]): T | undefined {
    const { scheduler, referee, plan } = this.world;
    const rate = this.#current?.rate ?? (scheduler.now < plan.noisyMs ? plan.noise : 0);
    if (scheduler.random() >= rate) return undefined;
    const fate = scheduler.pick(fates);
    referee.count(fate);
    return fate;
  }

  #deliver(ms: number, run: () => void): void {
    this.world.scheduler.after(ms, run, this.process, true);
  }

  #latency(): number {
    return 0.2 + 4 * this.world.scheduler.random();
  }

  #delay(): number {
    const { scheduler } = this.world;
    const ms = scheduler.pick(DELAYS_MS) * scheduler.random();
    this.process.trouble(ms);
    return ms;
  }

  #checkOwn(lease: LeaseId): void {
    const { cluster } = this.world;
    if (cluster.ownerOf(lease) === this.process || cluster.stopwatchLeases.has(lease)) return;
    this.world.referee.fail('5: a caller touches only its own entry', `another's lease ${lease}`);
  }
}
