import { promises as dns } from 'node:dns';
import { isIP } from 'node:net';
import { TlsContexts } from '../config/credentials';
import { joinHost, splitHost } from '../config/hosts';
import { proxyFor } from '../config/proxy';
import { Channel, type Member } from '../grpc/channel';
import { Connection } from '../grpc/connection';
import { Deadlines } from '../grpc/deadlines';
import { lacksLeader } from '../grpc/failures';
import type { EtcdSettings } from '../options';
import { StoreError } from '../store';
import { clearTimeout, setTimeout } from '../timers';

/** How long a lookup is waited for, where the addresses from an earlier one can stand in. */
const LOOKUP_PATIENCE_MS = 250;
/** How long a connection to a member without a leader is kept for the next attempt. */
const SPARE_MS = 2000;

/** Finds the members behind the hosts, and connects to them. Each address of a name is one. */
export class Members {
  readonly hosts: readonly string[];
  readonly tls: TlsContexts | undefined;
  readonly #grpcOptions: EtcdSettings['grpcOptions'];
  readonly #deadlines = new Deadlines();
  readonly #latest = new Map<string, readonly Member[]>();
  readonly #lookups = new Map<string, Promise<readonly Member[]>>();
  /** By label. */
  readonly #spares = new Map<string, { connection: Connection; timer: NodeJS.Timeout }>();

  constructor({ hosts, credentials, grpcOptions }: EtcdSettings) {
    this.hosts = hosts;
    this.#grpcOptions = grpcOptions;
    const secure = credentials ?? hosts.some((host) => host.startsWith('https:'));
    this.tls = secure ? new TlsContexts(credentials ?? {}) : undefined;
  }

  /** The labels of the members that the latest lookups gave, in the order of the hosts. */
  labels(): string[] {
    return this.hosts.flatMap((host) => this.#latest.get(host) ?? []).map(({ label }) => label);
  }

  /** Looks the host up again. Where DNS is slow or fails, its last answer stands. */
  of(host: string): Promise<readonly Member[]> {
    const lookup = this.#lookups.get(host) ?? this.#lookUp(host);
    const latest = this.#latest.get(host);
    if (!latest) return lookup;
    return new Promise((resolve) => {
      const timer = setTimeout(() => resolve(latest), LOOKUP_PATIENCE_MS);
      void lookup.then(resolve, () => resolve(latest)).finally(() => clearTimeout(timer));
    });
  }

  connect(member: Member): Connection {
    const spare = this.#takeSpare(member.label);
    if (spare) return spare;
    const channel = new Channel(member, this.tls?.next(), this.#grpcOptions);
    return new Connection(member.host, member.label, channel, this.#deadlines);
  }

  /**
   * Takes back a connection whose first calls failed with `error`. Where the member only lacks a
   * leader, it is kept: new handshakes by every client, several a second, would slow the election.
   */
  giveBack(connection: Connection, error: unknown): void {
    const { label } = connection;
    if (!lacksLeader(error) || connection.closed || this.#spares.has(label)) {
      return connection.close();
    }
    const timer = setTimeout(() => this.#takeSpare(label)?.close(), SPARE_MS).unref();
    this.#spares.set(label, { connection, timer });
  }

  close(): void {
    for (const label of this.#spares.keys()) this.#takeSpare(label)?.close();
  }

  #takeSpare(label: string): Connection | undefined {
    const spare = this.#spares.get(label);
    this.#spares.delete(label);
    clearTimeout(spare?.timer);
    return spare?.connection;
  }

  /** One at a time for each host, since a lookup that hangs takes up a thread of Node's pool. */
  #lookUp(host: string): Promise<readonly Member[]> {
    const lookup = this.#find(host)
      .then((members) => {
        this.#latest.set(host, members);
        return members;
      })
      .finally(() => this.#lookups.delete(host));
    this.#lookups.set(host, lookup);
    return lookup;
  }

  async #find(host: string): Promise<readonly Member[]> {
    const { name, port } = splitHost(host);
    const member = (via: Member['via'], label: string) => ({ host, label, name, port, via });
    const proxy = this.#grpcOptions['grpc.enable_http_proxy'] !== 0 && proxyFor(name, port);
    if (proxy) return [member(proxy, `${host} through ${proxy.label}`)];
    if (isIP(name)) return [member(name, host)];
    const found = await dns.lookup(name, { all: true }).catch((cause: unknown) => {
      throw new StoreError('unanswered', `${host}: ${(cause as Error).message}`, { cause });
    });
    const addresses = [...new Set(found.map(({ address }) => address))];
    return addresses.map((address) => member(address, `${host} at ${joinHost(address, port)}`));
  }
}
