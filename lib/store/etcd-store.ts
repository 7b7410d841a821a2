import type { ILeaseKeepAliveResponse, IResponseHeader } from 'etcd3';
import { Cluster, type Consistency } from './cluster/cluster';
import { Members } from './cluster/members';
import { Session, type Send } from './cluster/session';
import { headerOf } from './grpc/connection';
import type { TxnReply } from './grpc/decode';
import { encodeTxn } from './grpc/encode';
import type { Status } from './grpc/failures';
import type { Rpc } from './grpc/rpc';
import { cloneable, resolveOptions, type EtcdOptions, type EtcdSettings } from './options';
import { failedAs, KEYS_PER_LEASE, StoreError } from './store';
import type {
  GrantedLease,
  Hint,
  KeepAliveResult,
  LeaseId,
  LeaseState,
  Op,
  Store,
  StoreListener,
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

const isRead = ({ op }: Op) => op === 'read';

function consistencyOf({ success, failure }: Txn): Consistency {
  if (!success.every(isRead) || !failure.every(isRead)) return 'logged';
  return success.length + failure.length > 0 ? 'linearizable' : 'local';
}

/** Has a stream to itself, since etcd serves a stream in order and one keepalive can hang. */
async function keepAliveOnce(rpc: Rpc, lease: LeaseId): Promise<ILeaseKeepAliveResponse> {
  const { connection, failoverMs } = rpc;
  const stream = await rpc.lease.leaseKeepAlive();
  return new Promise((resolve, reject) => {
    const pending = connection.expect({ kind: 'leaseKeepAlive', failoverMs }, (error) => {
      reject(error);
      stream.cancel();
    });
    let answered = false;
    stream.on('data', (reply) => {
      answered = true;
      resolve(reply);
      // No sooner: etcd's gRPC proxy would drop the answer.
      stream.end();
    });
    stream.on('error', (error) => {
      if (!answered) reject(connection.explain(error as Error & Status));
      pending.end(answered);
    });
    stream.on('end', () => {
      if (!answered) reject(new StoreError('unanswered', `${connection.label}: no keepalive came`));
      pending.end(answered);
    });
    stream.write({ ID: lease });
  });
}

/** The store on a real etcd cluster. It connects at the first call. */
export class EtcdStore implements Store {
  readonly hosts: readonly string[];
  readonly keysPerLease: number;
  clusterId = '';
  readonly #settings: EtcdSettings;
  readonly #cluster: Cluster;
  readonly #session: Session;
  readonly #watches: WatchStream;
  #listener: StoreListener | undefined;

  constructor(options: EtcdOptions) {
    const settings = (this.#settings = resolveOptions(options));
    const members = new Members(settings);
    const user = settings.auth?.username ?? members.tls?.commonName ?? 'root';
    this.hosts = settings.hosts;
    this.keysPerLease = user === 'root' ? KEYS_PER_LEASE : KEYS_PER_CHECKED_LEASE;
    this.#cluster = new Cluster(members, {
      connected: (host) => this.#listener?.connected(host),
      disconnected: (host, error) => this.#listener?.disconnected(host, error),
      replaced: (error) => {
        this.#session.logOut();
        this.#listener?.replaced(error);
      },
    });
    this.#session = new Session(this.#cluster, settings.auth);
    this.#watches = new WatchStream(this.#session);
  }

  /** What another thread needs to make an equal store. It can be cloned, and holds secrets. */
  get settings(): EtcdSettings {
    return cloneable(this.#settings);
  }

  listen(listener: StoreListener): void {
    this.#listener = listener;
  }

  txn(txn: Txn, failoverMs: number): Promise<TxnResult> {
    return this.#session.call(async ({ connection, metadata }) => {
      const request = encodeTxn(txn);
      const consistency = consistencyOf(txn);
      const kind = consistency === 'logged' ? 'write' : 'read';
      const profile = { kind, failoverMs, bytes: request.length };
      const verify = this.#cluster.verifier(connection, consistency);
      const reply = await connection.call<TxnReply>('txn', request, profile, metadata);
      verify(reply);
      return reply;
    }, failoverMs);
  }

  async grant(ttlSeconds: number, failoverMs: number): Promise<GrantedLease> {
    const reply = await this.#call((rpc) => rpc.lease.leaseGrant({ TTL: ttlSeconds }), failoverMs);
    const { clusterId, term } = headerOf(reply);
    // A restore gives the cluster a new id, and it is still the same one to those who use it.
    this.clusterId ||= clusterId;
    return { id: reply.ID, ttlSeconds: Number(reply.TTL), term };
  }

  async keepAlive(lease: LeaseId, failoverMs: number): Promise<KeepAliveResult | undefined> {
    const reply = await this.#call((rpc) => keepAliveOnce(rpc, lease), failoverMs);
    return Number(reply.TTL) > 0 ? { term: headerOf(reply).term } : undefined;
  }

  async describe(lease: LeaseId, failoverMs: number): Promise<LeaseState | undefined> {
    const { TTL, grantedTTL, keys } = await this.#call(
      (rpc) => rpc.lease.leaseTimeToLive({ ID: lease, keys: true }),
      failoverMs,
    );
    if (Number(TTL) < 0) return undefined;
    return {
      ttlSeconds: Number(grantedTTL),
      remainingSeconds: Number(TTL),
      keys: keys.map(String),
    };
  }

  async revoke(lease: LeaseId, failoverMs: number): Promise<void> {
    try {
      await this.#call((rpc) => rpc.lease.leaseRevoke({ ID: lease }), failoverMs);
    } catch (error) {
      if (!failedAs(error, 'lease-gone')) throw error;
    }
  }

  watch(request: WatchRequest, hint: Hint): () => void {
    return this.#watches.add(request, hint);
  }

  close(): void {
    this.#listener = undefined;
    this.#cluster.close();
  }

  /** A call about a lease, whose reply must come from the cluster that is in use. */
  #call<Reply extends { header: IResponseHeader }>(send: Send<Reply>, failoverMs: number) {
    return this.#session.call(async (rpc) => {
      const verify = this.#cluster.verifier(rpc.connection, 'local');
      const reply = await send(rpc);
      verify(headerOf(reply));
      return reply;
    }, failoverMs);
  }
}
