// The variables that say how to reach etcd, for the library and the command alike.
import type { Credentials } from './credentials';

/** What the command's flags give. Each takes the place of the variable of its name. */
export type Overrides = {
  readonly [Name in 'cacert' | 'cert' | 'key' | 'user' | 'password']?: string | undefined;
};

/** Whether etcdctl's variables are meant for other hosts than ours, which must not get its secrets. */
function etcdctlIsElsewhere(): boolean {
  const { ETCD_ENDPOINTS: ours, ETCDCTL_ENDPOINTS: theirs } = process.env;
  return Boolean(ours && theirs) && ours !== theirs;
}

/** An override, or else our variable, or else etcdctl's. One that is empty counts as unset. */
function setting(name: keyof Overrides, overrides: Overrides): string | undefined {
  const suffix = name.toUpperCase();
  const fallback = etcdctlIsElsewhere() ? undefined : process.env[`ETCDCTL_${suffix}`];
  return (overrides[name] ?? (process.env[`ETCD_${suffix}`] || fallback)) || undefined;
}

/** Refuses an empty variable, since an etcd on this machine would exclude no other machine. */
export function hostsFromEnvironment(): string | undefined {
  const name = ['ETCD_ENDPOINTS', 'ETCDCTL_ENDPOINTS'].find((each) => each in process.env);
  if (name === undefined) return undefined;
  const hosts = process.env[name]?.trim();
  if (hosts) return hosts;
  throw new TypeError(`${name} is empty. Name etcd's members in it, or unset it.`);
}

export function credentialsFromEnvironment(overrides: Overrides = {}): Credentials | undefined {
  const caFile = setting('cacert', overrides);
  const certFile = setting('cert', overrides);
  const keyFile = setting('key', overrides);
  return (caFile ?? certFile ?? keyFile) ? { caFile, certFile, keyFile } : undefined;
}

export function authFromEnvironment(
  overrides: Overrides = {},
): { username: string; password: string } | undefined {
  const user = setting('user', overrides);
  if (user === undefined) return undefined;
  // As with etcdctl, a name may have a colon in it only where --password is given.
  const [, username = user, password = setting('password', overrides)] =
    (overrides.password === undefined && /^([^:]*):(.*)$/s.exec(user)) || [];
  if (password) return { username, password };
  const source = overrides.user ? '--user' : process.env.ETCD_USER ? 'ETCD_USER' : 'ETCDCTL_USER';
  throw new TypeError(`${source} needs a password: set ETCD_PASSWORD.`);
}
