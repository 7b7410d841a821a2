import { quote } from '../../errors';

const DEFAULT_PORT = 2379;
const HOST = /^(?:(https?):\/\/)?([\w.-]+|\[[\da-f:.]+\])(?::(\d{1,5}))?\/?$/i;

function parseHost(text: string): { scheme: string | undefined; address: string } {
  const [, scheme, name, port = DEFAULT_PORT] = HOST.exec(text) ?? [];
  if (name === undefined || Number(port) < 1 || Number(port) > 65_535) {
    throw new TypeError(`hosts has ${quote(text)}, which is not [http[s]://]host[:port].`);
  }
  return { scheme: scheme?.toLowerCase(), address: `${name}:${Number(port)}` };
}

/** Reads members as people write them, to `host:port`, or `https://host:port` for TLS. */
export function parseHosts(hosts: unknown): string[] {
  const items: unknown[] = Array.isArray(hosts) ? hosts : [hosts];
  if (!items.every((item) => typeof item === 'string')) {
    throw new TypeError('hosts must be a string or an array of strings.');
  }
  // Before the split, since a password may hold a comma, and its first half would be quoted.
  if (items.some((item) => item.includes('@'))) {
    throw new TypeError('hosts must not contain a user or a password. Use the auth option.');
  }
  const parsed = items
    .flatMap((item) => item.split(/[\s,]+/))
    .filter((text) => text !== '')
    .map(parseHost);
  if (parsed.length === 0) throw new TypeError('hosts must name at least one etcd member.');

  const secure = parsed.some(({ scheme }) => scheme === 'https');
  if (secure && parsed.some(({ scheme }) => scheme === 'http')) {
    throw new TypeError('hosts must not mix http:// and https://.');
  }
  return [...new Set(parsed.map(({ address }) => (secure ? `https://${address}` : address)))];
}

/** The parts of a host that {@link parseHosts} gave. An IPv6 address loses its brackets. */
export function splitHost(host: string): { name: string; port: number } {
  const [, , name = '', port] = HOST.exec(host) ?? [];
  return { name: name.replace(/^\[|\]$/g, ''), port: Number(port) };
}

/** `name:port`, with an IPv6 address in brackets. */
export function joinHost(name: string, port: number): string {
  return name.includes(':') ? `[${name}]:${port}` : `${name}:${port}`;
}
