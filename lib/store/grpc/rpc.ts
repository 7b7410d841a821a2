import type { CallOptions, Client, Metadata } from '@grpc/grpc-js';
// Not the package's index, which reads .proto files from disk and so cannot be bundled.
import {
  AuthClient,
  ClusterClient,
  LeaseClient,
  MaintenanceClient,
  WatchClient,
  type ICallable,
} from 'etcd3/lib/rpc';
import type { Connection } from './connection';
import type { MethodName } from './service';

/** etcd3's typed clients, on one connection and for one user. They neither retry nor reconnect. */
export class Rpc implements ICallable<undefined> {
  readonly callOptionsFactory = undefined;

  constructor(
    readonly connection: Connection,
    readonly metadata: Metadata,
    readonly failoverMs: number,
  ) {}

  get auth(): AuthClient {
    return new AuthClient(this);
  }

  get cluster(): ClusterClient {
    return new ClusterClient(this);
  }

  get lease(): LeaseClient {
    return new LeaseClient(this);
  }

  get maintenance(): MaintenanceClient {
    return new MaintenanceClient(this);
  }

  get watch(): WatchClient {
    return new WatchClient(this);
  }

  exec<Reply>(_: string, method: string, request: unknown, options?: CallOptions): Promise<Reply> {
    const profile = { kind: method, failoverMs: this.failoverMs };
    const name = method as MethodName;
    return this.connection.call(name, request as object, profile, this.metadata, options);
  }

  /** Opens a stream, which its owner must time with {@link Connection.expect}. */
  async withConnection<Stream>(
    _: string,
    open: (on: {
      resource: undefined;
      client: Client;
      metadata: Metadata;
    }) => Stream | Promise<Stream>,
  ): Promise<Stream> {
    this.connection.assertOpen();
    return open({ resource: undefined, client: this.connection.client, metadata: this.metadata });
  }

  markFailed(): void {
    // The owner of a stream passes its errors to the connection.
  }
}
