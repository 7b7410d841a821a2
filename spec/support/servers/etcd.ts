import { randomUUID } from 'node:crypto';
import { existsSync, mkdirSync, rmSync, statfsSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Etcd3 } from 'etcd3';
import type { Child } from '../child';
import { type TempDir, tempDir } from '../leftovers';
import { until } from '../wait';
import { type Certificates, makeCertificates } from './certificates';
import { type Access, Member, type MemberPlan } from './etcd-member';
import { PeerLinks } from './etcd-peers';
import { chooseRuntime, etcdProgram, type EtcdRuntime, restoreProgram } from './etcd-runtime';
import { withFreePorts } from './ports';
import { CACHE } from './programs';

export interface EtcdOptions {
  /** How many servers. The default is 1. */
  members?: number;
  /** More flags for each, such as `--max-txn-ops=8`. */
  flags?: string[];
  /** Serves TLS, and demands a client certificate. */
  tls?: boolean;
  /** Turns auth on. `options` and `client` are root's; `addUser` makes others. */
  auth?: boolean;
  /** Keeps the data on a real disk, as a benchmark must. Otherwise it is in memory if there is room. */
  disk?: boolean;
  /** The Debian suite whose etcd to run, for a test that needs a later one than the machine's. */
  suite?: string;
  /** Puts proxies between the members, so that `peers` can partition them. */
  peerProxies?: boolean;
}

/** Starts a throwaway cluster on loopback. It is gone after `stop()`, or with this process. */
export function startEtcd(options: EtcdOptions = {}): Promise<Etcd> {
  return withFreePorts((options.peerProxies ? 4 : 3) * (options.members ?? 1), async (ports) => {
    const dir = tempDir(dataHome(options));
    const certificates = options.tls ? await makeCertificates(dir.path) : undefined;
    const runtime = await chooseRuntime(ports, dir.path, options);
    const etcd = new Etcd(options, ports, dir, runtime, certificates);
    try {
      await etcd.peers?.start();
      await etcd.start();
      if (options.auth) await etcd.enableAuth();
      return etcd;
    } catch (error) {
      await etcd.stop();
      throw error;
    }
  });
}

function dataHome({ disk }: EtcdOptions): string {
  if (disk) {
    mkdirSync(CACHE, { recursive: true }); // The temporary directory may itself be in memory.
    return CACHE;
  }
  const memory = existsSync('/dev/shm') && statfsSync('/dev/shm');
  return memory && memory.bavail * memory.bsize > 4e9 ? '/dev/shm' : tmpdir();
}

export class Etcd {
  readonly members: Member[];
  /** Each member's `127.0.0.1:port`, or `https://localhost:port` under TLS. */
  readonly hosts: string[];
  /** With `peerProxies`, the links between the members. */
  readonly peers: PeerLinks | undefined;
  readonly #access: Access;
  readonly #suite: string | undefined;

  constructor(
    { members = 1, flags = [], suite, peerProxies }: EtcdOptions,
    ports: number[],
    private readonly dir: TempDir,
    readonly runtime: EtcdRuntime,
    readonly certificates?: Certificates,
  ) {
    const scheme = certificates ? 'https' : 'http';
    const plans = Array.from({ length: members }, (_, index): MemberPlan => ({
      name: `member-${index}`,
      port: ports[index]!,
      metricsPort: ports[members + index]!,
      peerUrl: `http://127.0.0.1:${ports[2 * members + index]}`,
      peerPort: ports[(peerProxies ? 3 : 2) * members + index]!,
      dataDir: join(dir.path, `member-${index}`),
      host: `${certificates ? 'https://localhost' : '127.0.0.1'}:${ports[index]}`,
    }));
    const tls = certificates && [
      `--cert-file=${certificates.files.cert}`,
      `--key-file=${certificates.files.key}`,
      `--trusted-ca-file=${certificates.files.ca}`,
      '--client-cert-auth',
    ];
    this.#access = certificates ? { credentials: certificates.credentials } : {};
    this.#suite = suite;
    this.peers = peerProxies ? new PeerLinks(plans) : undefined;
    this.hosts = plans.map((plan) => plan.host);
    this.members = plans.map((plan) => {
      const all = [
        ...identityFlags(plan, plans),
        `--listen-peer-urls=http://127.0.0.1:${plan.peerPort}`,
        `--listen-client-urls=${scheme}://${runtime.listenAddress}:${plan.port}`,
        `--advertise-client-urls=${scheme}://127.0.0.1:${plan.port}`,
        `--listen-metrics-urls=http://${runtime.listenAddress}:${plan.metricsPort}`,
        '--bcrypt-cost=4',
        ...(tls ?? []),
        ...flags,
      ];
      return new Member(plan, all, runtime, this.#access);
    });
  }

  /** What `new LockClient()` or `new Etcd3()` needs to reach this cluster. */
  get options(): Access & { hosts: string[] } {
    return { hosts: this.hosts, ...this.#access };
  }

  /** A plain etcd3 client, as root, of a member that is running now. */
  get client(): Etcd3 {
    return this.#someMember.client;
  }

  get #running(): Member[] {
    return this.members.filter((member) => member.state === 'running');
  }

  get #someMember(): Member {
    return this.#running[0] ?? this.members[0]!;
  }

  /** Starts every member that is down, and waits until they serve. */
  async start(): Promise<void> {
    await Promise.all(this.members.map((member) => member.start()));
  }

  /** Crashes every member. The data stays, for `start()`. */
  async kill(): Promise<void> {
    await Promise.all(this.members.map((member) => member.kill()));
  }

  /** Ends the cluster for good, and removes its data. */
  async stop(): Promise<void> {
    for (const member of this.members) member.closeClient();
    await this.kill();
    await this.peers?.stop();
    await this.runtime.stop();
    this.dir.remove();
  }

  async version(): Promise<string> {
    return (await this.client.maintenance.status()).version;
  }

  /** Waits until exactly one running member leads. */
  leader(): Promise<Member> {
    return until(async () => {
      const leaders: Member[] = [];
      for (const member of this.#running) {
        if ((await member.scrape())('etcd_server_is_leader')) leaders.push(member);
      }
      return leaders.length === 1 && leaders[0];
    });
  }

  /** Hands leadership to `to`, or to another running member, and returns the new leader. */
  async moveLeader(to?: Member): Promise<Member> {
    const first = await this.leader();
    const next = to ?? this.#running.find((member) => member !== first)!;
    const targetID = (await next.client.maintenance.status()).header.member_id;
    // etcd never answers where a partition has made the leader give the transfer up.
    await until(async () => {
      const { maintenance } = (await this.leader()).client;
      return maintenance.moveLeader({ targetID }, { deadline: Date.now() + 3000 });
    });
    return next;
  }

  /** The keys under `prefix`, oldest first. */
  async keys(prefix = ''): Promise<string[]> {
    const keys = await this.client.getAll().prefix(prefix).sort('Create', 'Ascend').keys();
    // A receipt or an activity record stays for as long as its client's lease, as a matter of course.
    return keys.filter((key) => !/%%\/(receipt|activity)\//.test(key));
  }

  /** Counts of what clients can leave behind. Watchers and streams are summed over the members. */
  async metrics(): Promise<{ keys: number; watchers: number; streams: number }> {
    const scrapes = await Promise.all(this.#running.map((member) => member.scrape()));
    const sum = (name: string, ...labels: string[]) =>
      scrapes.reduce((total, metric) => total + metric(name, ...labels), 0);
    const streams = 'grpc_type="bidi_stream"';
    return {
      keys: await this.client.getAll().count(),
      watchers: sum('etcd_debugging_mvcc_watcher_total'),
      streams:
        sum('grpc_server_started_total', streams) - sum('grpc_server_handled_total', streams),
    };
  }

  async enableAuth(): Promise<void> {
    const auth = { username: 'root', password: randomUUID() };
    await this.client.role('root').create();
    await (await this.client.user('root').create(auth.password)).addRole('root');
    await this.client.auth.authEnable();
    this.#access.auth = auth;
    for (const member of this.members) member.closeClient();
  }

  /** Adds a user who may read and write under `prefixes` only, and returns its `auth` option. */
  async addUser(username: string, ...prefixes: string[]) {
    const password = randomUUID();
    const role = await this.client.role(username).create();
    for (const prefix of prefixes) {
      await role.grant({ permission: 'Readwrite', range: this.client.range({ prefix }) });
    }
    await (await this.client.user(username).create(password)).addRole(role);
    return { username, password };
  }

  /** Starts etcdctl against a running member, for commands that go on, such as `lock`. */
  async startEtcdctl(...args: string[]): Promise<Child> {
    const { auth } = this.#access;
    const files = this.certificates?.files;
    return (await etcdProgram('etcdctl', this.#suite)).start([
      `--endpoints=${this.#someMember.host}`,
      ...(files ? [`--cacert=${files.ca}`, `--cert=${files.cert}`, `--key=${files.key}`] : []),
      ...(auth ? [`--user=${auth.username}:${auth.password}`] : []),
      ...args,
    ]);
  }

  /** Runs etcdctl to its end, and returns what it printed. */
  async etcdctl(...args: string[]): Promise<string> {
    return (await this.startEtcdctl(...args)).succeeded();
  }

  /** Saves a snapshot, and returns its path. */
  async snapshot(): Promise<string> {
    const path = join(this.dir.path, `${randomUUID()}.db`);
    await this.etcdctl('snapshot', 'save', path);
    return path;
  }

  /** Replaces every member's data with a snapshot, and starts the cluster on its old ports. */
  async restore(snapshot: string, { bumpRevision = 0 } = {}): Promise<void> {
    const program = await restoreProgram(this.#suite);
    const bump = bumpRevision ? [`--bump-revision=${bumpRevision}`, '--mark-compacted'] : [];
    const plans = this.members.map((member) => member.plan);
    // An auth token names a raft index, which the restored cluster would wait for without end.
    for (const member of this.members) member.closeClient();
    await this.kill();
    for (const plan of plans) {
      rmSync(plan.dataDir, { recursive: true });
      await program.run(['snapshot', 'restore', snapshot, ...identityFlags(plan, plans), ...bump]);
    }
    await this.start();
  }
}

function identityFlags(member: MemberPlan, cluster: MemberPlan[]): string[] {
  return [
    `--name=${member.name}`,
    `--data-dir=${member.dataDir}`,
    `--initial-advertise-peer-urls=${member.peerUrl}`,
    `--initial-cluster=${cluster.map(({ name, peerUrl }) => `${name}=${peerUrl}`).join(',')}`,
  ];
}
