import { promises as dns } from 'node:dns';
import { isIP } from 'node:net';
import { TlsContexts } from '../config/credentials';
import { joinHost, splitHost } from '../config/hosts';
import { proxyFor } from '../config/proxy';
import { Channel, type Member } from '../grpc/channel';
import { Connection } from '../grpc/connection';
import { Deadlines } from '../grpc/deadlines';
import type { EtcdSettings } from '../options';
import { StoreError } from '../store';
import { clearTimeout, setTimeout } from '../timers';

/** How long a lookup is waited for, where the addresses from an earlier one can stand in. */
const LOOKUP_PATIENCE_MS = 250;

/** Finds the members behind the hosts, and connects to them. Each address of a name is one. */
export class Members {
  readonly hosts: readonly string[];
  readonly tls: TlsContexts | undefined;
  readonly #grpcOptions: EtcdSettings['grpcOptions'];
  readonly #deadlines = new Deadlines();
  readonly #latest = new Map<string, readonly Member[]>();
  readonly #lookups = new Map<string, Promise<readonly Member[]>>();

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
    const channel = new Channel(member, this.tls?.next(), this.#grpcOptions);
    return new Connection(member.host, member.label, channel, this.#deadlines);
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
