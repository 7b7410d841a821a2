import { Cluster } from './cluster';
import { parseHosts } from './hosts';
import { checkEtcdOptions, type EtcdOptions } from './options';
import { failedAs, KEYS_PER_LEASE } from './store';
import type {
  GrantedLease,
  KeepAliveResult,
  Hint,
  LeaseId,
  LeaseState,
  Store,
  Txn,
  TxnResult,
  WatchRequest,
} from './store';
import { WatchStream } from './watch-stream';

/**
 * For each put by a user other than root, etcd checks every key that is on the lease already. This
 * many is one transaction's worth, which then finds its lease empty.
 */
const KEYS_PER_CHECKED_LEASE = 128;

/** The store on a real etcd cluster. It connects at the first call. */
export class EtcdStore implements Store {
  readonly hosts: readonly string[];
  readonly keysPerLease: number;
  clusterId = '';
  readonly #cluster: Cluster;
  readonly #watches: WatchStream;

  constructor(options: EtcdOptions) {
    checkEtcdOptions(options);
    const { hosts = process.env.ETCD_ENDPOINTS?.trim() || '127.0.0.1:2379' } = options;
    this.hosts = parseHosts(hosts);
    const checked = options.auth && options.auth.username !== 'root';
    this.keysPerLease = checked ? KEYS_PER_CHECKED_LEASE : KEYS_PER_LEASE;
    this.#cluster = new Cluster(this.hosts, { ...options });
    this.#watches = new WatchStream(this.#cluster);
  }

  txn(txn: Txn, timeoutMs: number): Promise<TxnResult> {
    return this.#cluster.txn(txn, timeoutMs);
  }

  async grant(ttlSeconds: number, timeoutMs: number): Promise<GrantedLease> {
    const { header, ID, TTL } = await this.#cluster.call(
      (etcd, options) => etcd.leaseClient.leaseGrant({ TTL: ttlSeconds }, options),
      timeoutMs,
    );
    // A restore gives the cluster a new id, and it is still the same one to those who use it.
    this.clusterId ||= header.cluster_id;
    return { id: ID, ttlSeconds: Number(TTL), term: Number(header.raft_term) };
  }

  /** Has a stream to itself, since etcd serves a stream in order and one keepalive can hang. */
  keepAlive(lease: LeaseId, timeoutMs: number): Promise<KeepAliveResult | undefined> {
    return this.#cluster.call(async (etcd, options) => {
      const stream = await etcd.leaseClient.leaseKeepAlive(options);
      return new Promise((resolve, reject) => {
        stream.on('data', ({ TTL, header }) => {
          resolve(Number(TTL) > 0 ? { term: Number(header.raft_term) } : undefined);
          // No sooner: etcd's gRPC proxy would drop the answer.
          stream.end();
        });
        stream.on('error', reject);
        stream.on('end', () => reject(new Error('etcd did not answer a keepalive')));
        stream.write({ ID: lease });
      });
    }, timeoutMs);
  }

  async describe(lease: LeaseId, timeoutMs: number): Promise<LeaseState | undefined> {
    const { TTL, grantedTTL, keys } = await this.#cluster.call(
      (etcd, options) => etcd.leaseClient.leaseTimeToLive({ ID: lease, keys: true }, options),
      timeoutMs,
    );
    if (Number(TTL) < 0) return undefined;
    return {
      ttlSeconds: Number(grantedTTL),
      remainingSeconds: Number(TTL),
      keys: keys.map(String),
    };
  }

  async revoke(lease: LeaseId, timeoutMs: number): Promise<void> {
    try {
      await this.#cluster.call(
        (etcd, o) => etcd.leaseClient.leaseRevoke({ ID: lease }, o),
        timeoutMs,
      );
    } catch (error) {
      if (!failedAs(error, 'lease-gone')) throw error;
    }
  }

  watch(request: WatchRequest, hint: Hint): () => void {
    return this.#watches.add(request, hint);
  }

  close(): void {
    this.#cluster.close();
  }
}
