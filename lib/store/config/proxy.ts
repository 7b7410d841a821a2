// Which HTTP proxy, if any, the environment puts between this process and a host.
import { BlockList, isIP } from 'node:net';
import { unescape } from 'node:querystring';

export interface HttpProxy {
  readonly name: string;
  readonly port: number;
  /** `user:password`, where the proxy's URL has them. */
  readonly login: string | undefined;
  /** Names the proxy and the variable that set it, for errors. */
  readonly label: string;
}

/** The variables that gRPC clients read, in their order. */
const PROXY_VARIABLES = ['grpc_proxy', 'https_proxy', 'http_proxy'];
const EXEMPTION_VARIABLES = ['no_grpc_proxy', 'no_proxy', 'NO_PROXY'];
const THIS_MACHINE = ['localhost', '127.0.0.0/8', '::1', '0.0.0.0'];

const familyOf = (address: string) => (isIP(address) === 6 ? 'ipv6' : 'ipv4');

/** `rule` is `*`, a domain, an address or a subnet, and may end in a port. */
function exempts(rule: string, name: string, port: number): boolean {
  if (rule === '*') return true;
  const bare = isIP(rule) ? rule : rule.replace(new RegExp(`:${port}$`), '').replace(/[[\]]/g, '');
  const [network = '', bits] = bare.split('/');
  if (!isIP(network)) return `.${name}`.endsWith(`.${bare.replace(/^\*?\./, '')}`);
  const width = isIP(network) === 6 ? 128 : 32;
  const prefix = Number(bits ?? width);
  if (!isIP(name) || !Number.isInteger(prefix) || prefix < 0 || prefix > width) return false;
  const subnet = new BlockList();
  subnet.addSubnet(network, prefix, familyOf(network));
  return subnet.check(name, familyOf(name));
}

/** As in gRPC, a variable that holds no `http://` URL names no proxy. */
export function proxyFor(name: string, port: number): HttpProxy | undefined {
  const variable = PROXY_VARIABLES.find((each) => process.env[each]);
  const text = (variable && process.env[variable]) ?? '';
  if (!/^http:/i.test(text) || !URL.canParse(text)) return undefined;
  const listed = EXEMPTION_VARIABLES.flatMap((each) => process.env[each]?.match(/[^\s,]+/g) ?? []);
  const host = name.toLowerCase().replace(/\.$/, '');
  const rules = [...THIS_MACHINE, ...listed];
  if (rules.some((rule) => exempts(rule.toLowerCase(), host, port))) return undefined;
  const url = new URL(text);
  return {
    name: url.hostname.replace(/[[\]]/g, ''),
    port: Number(url.port || 80),
    login: url.username ? unescape(`${url.username}:${url.password}`) : undefined,
    label: `the proxy ${url.host} that ${String(variable)} names`,
  };
}
