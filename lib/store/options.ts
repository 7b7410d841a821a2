import type { IOptions } from 'etcd3';
import { checkOptions, checkText } from '../arguments';
import { checkCredentials, type Credentials } from './config/credentials';
import {
  authFromEnvironment,
  credentialsFromEnvironment,
  hostsFromEnvironment,
} from './config/environment';
import { parseHosts } from './config/hosts';

export type { Credentials };

/** How to reach etcd. */
export interface EtcdOptions {
  /**
   * The members, as an array or separated by commas, each `[http[s]://]host[:port]`.
   * Defaults to `ETCD_ENDPOINTS`, or else `ETCDCTL_ENDPOINTS`, or else `127.0.0.1:2379`.
   */
  hosts?: string | readonly string[] | undefined;
  /**
   * The CA to trust and a client certificate. Turns TLS on. Where `hosts` comes from the
   * environment, it defaults to the files in `ETCD_CACERT`, `ETCD_CERT` and `ETCD_KEY`.
   */
  credentials?: Credentials | undefined;
  /**
   * A user name and password, as in `new Etcd3()`. Where `hosts` comes from the environment, it
   * defaults to `ETCD_USER` and `ETCD_PASSWORD`.
   */
  auth?: IOptions['auth'] | undefined;
  /** gRPC channel options, as in `new Etcd3()`. */
  grpcOptions?: IOptions['grpcOptions'] | undefined;
}

/** Options that have been checked, and leave nothing to a default or to an `ETCD_*` variable. */
export interface EtcdSettings extends EtcdOptions {
  readonly hosts: readonly string[];
  readonly grpcOptions: NonNullable<IOptions['grpcOptions']>;
}

export function resolveOptions(options: EtcdOptions): EtcdSettings {
  const { grpcOptions = {} } = options;
  const ambient = options.hosts === undefined ? hostsFromEnvironment() : undefined;
  // Secrets in the environment are meant for the cluster that it names, and go to no other.
  const {
    hosts = ambient ?? '127.0.0.1:2379',
    credentials = ambient ? credentialsFromEnvironment() : undefined,
    auth = ambient ? authFromEnvironment() : undefined,
  } = options;
  checkOptions('grpcOptions', grpcOptions, Object.keys(Object(grpcOptions) as object));
  if (auth !== undefined) {
    checkOptions('auth', auth, ['username', 'password', 'callOptions']);
    checkText('auth.username', auth.username);
    checkText('auth.password', auth.password);
  }
  return {
    hosts: parseHosts(hosts),
    credentials: credentials === undefined ? undefined : checkCredentials(credentials),
    auth: auth && { ...auth },
    grpcOptions: { ...grpcOptions },
  };
}

/** The settings without the functions and objects of gRPC's, which no other thread can be sent. */
export function cloneable({ hosts, credentials, auth, grpcOptions }: EtcdSettings): EtcdSettings {
  const plain = Object.entries(grpcOptions).filter(([, value]) => Object(value) !== value);
  return {
    hosts,
    credentials: credentials && { ...credentials },
    auth: auth && { username: auth.username, password: auth.password },
    grpcOptions: Object.fromEntries(plain),
  };
}
