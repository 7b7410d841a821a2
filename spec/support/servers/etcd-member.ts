import { Etcd3, type IOptions } from 'etcd3';
import { until } from '../wait';
import type { EtcdProcess, EtcdRuntime } from './etcd-runtime';

/** What a client needs besides hosts. `new LockClient()` and `new Etcd3()` both take it. */
export type Access = Pick<IOptions, 'credentials' | 'auth'>;

export interface MemberPlan {
  name: string;
  port: number;
  metricsPort: number;
  /** Where the other members reach it: at `peerPort`, or at a proxy in front of that. */
  peerUrl: string;
  peerPort: number;
  dataDir: string;
  /** `127.0.0.1:port`, or `https://localhost:port` under TLS. */
  host: string;
}

/** Passes every call through once: a test must not find a circuit breaker open after a fault. */
export const noPolicy: any = { execute: (call: (context: object) => unknown) => call({}) };

/** One etcd server of a throwaway cluster. */
export class Member {
  state: 'down' | 'running' | 'frozen' = 'down';
  readonly name: string;
  readonly host: string;
  readonly port: number;
  #process: EtcdProcess | undefined;
  #client: Etcd3 | undefined;

  constructor(
    readonly plan: MemberPlan,
    /** Its command line, which a test may change between a stop and a start. */
    readonly flags: string[],
    private readonly runtime: EtcdRuntime,
    private readonly access: Access,
  ) {
    ({ name: this.name, host: this.host, port: this.port } = plan);
  }

  /** A plain etcd3 client of this member alone, as root. */
  get client(): Etcd3 {
    return (this.#client ??= new Etcd3({
      ...this.access,
      hosts: this.host,
      faultHandling: { host: () => noPolicy },
      grpcOptions: {
        'grpc.use_local_subchannel_pool': 1,
        'grpc.max_reconnect_backoff_ms': 100,
        'grpc.initial_reconnect_backoff_ms': 100,
        'grpc.max_receive_message_length': -1,
      },
    }));
  }

  /** Starts it on its old ports and data. It serves only with a majority: start those together. */
  async start(): Promise<void> {
    if (this.state !== 'down') return;
    this.#process = await this.runtime.launch(this.flags);
    this.state = 'running';
    await this.#process.serving();
    if (this.#client) await until(() => this.client.maintenance.status());
  }

  /** SIGKILL: a crash. */
  kill(): Promise<void> {
    return this.#end('SIGKILL');
  }

  /** SIGTERM: a leader hands over first, and open streams are given some seconds. */
  stop(): Promise<void> {
    return this.#end('SIGTERM');
  }

  async restart(): Promise<void> {
    await this.stop();
    await this.start();
  }

  async freeze(): Promise<void> {
    if (this.state !== 'running') return;
    this.state = 'frozen';
    await this.#process?.freeze();
  }

  async thaw(): Promise<void> {
    if (this.state !== 'frozen') return;
    this.state = 'running';
    await this.#process?.thaw();
  }

  /** Reads its Prometheus metrics. The result sums the series of a name that have all `labels`. */
  async scrape(): Promise<(name: string, ...labels: string[]) => number> {
    const response = await fetch(`http://127.0.0.1:${this.plan.metricsPort}/metrics`, {
      headers: { connection: 'close' },
      signal: AbortSignal.timeout(10_000),
    });
    const lines = (await response.text()).split('\n');
    return (name, ...labels) =>
      lines
        .filter((line) => line.startsWith(`${name} `) || line.startsWith(`${name}{`))
        .filter((line) => labels.every((label) => line.includes(label)))
        .reduce((sum, line) => sum + Number(line.slice(line.lastIndexOf(' '))), 0);
  }

  closeClient(): void {
    this.#client?.close();
    this.#client = undefined;
  }

  async #end(signal: 'SIGKILL' | 'SIGTERM'): Promise<void> {
    if (this.state === 'down') return;
    this.state = 'down';
    await this.#process?.kill(signal);
  }
}
