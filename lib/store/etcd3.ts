import { Etcd3, type IOptions } from 'etcd3';
import { Sockets, type Channel } from './channel';
import { decodeTxn } from './decode';
import { encodeTxn } from './encode';
import type { Txn, TxnResult } from './store';

export type CallOptions = NonNullable<Parameters<Etcd3['kv']['txn']>[1]>;

/** etcd3's private record of a member. */
interface Host {
  channelOptions: object;
  getServiceClient(name: string): { getChannel(): Channel };
}

export const TXN = '/etcdserverpb.KV/Txn';

/**
 * etcd3 on one channel to one member. Transactions do not take its codec, which copies each message
 * into objects and back at a greater cost than all the rest of a lock cycle.
 */
export class Etcd extends Etcd3 {
  readonly sockets: Sockets;

  constructor(options: IOptions & { hosts: string }) {
    // The process-wide pool would hand a dead socket to the next connection.
    const grpcOptions = { ...options.grpcOptions, 'grpc.use_local_subchannel_pool': 1 };
    super({ ...options, grpcOptions });
    const [host] = (this.pool as unknown as { hosts: [Host] }).hosts;
    const channel = host.getServiceClient('KV').getChannel();
    // Otherwise each service would connect anew, within the deadline of its first call.
    host.channelOptions = { channelOverride: channel };
    this.sockets = new Sockets(channel);
  }

  override close(): void {
    this.sockets.close();
    super.close();
  }

  txn(txn: Txn, options: CallOptions): Promise<TxnResult> {
    return this.pool.withConnection('KV', ({ client, metadata }) => {
      return new Promise((resolve, reject) => {
        const done = (error: Error | null, result?: TxnResult) =>
          error ? reject(error) : resolve(result as TxnResult);
        client.makeUnaryRequest(TXN, encodeTxn, decodeTxn, txn, metadata, options, done);
      });
    });
  }
}
