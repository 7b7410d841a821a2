/* eslint-disable @typescript-eslint/no-unsafe-enum-comparison, @typescript-eslint/no-unsafe-enum-assignment, @typescript-eslint/no-unsafe-class-instance-assignment
   -- gRPC's enums and classes belong to etcd3's copy of it, which cannot be imported from here. */
import type { OutgoingHttpHeaders } from 'node:http2';
import type { IOptions } from 'etcd3';
import { decodeTxn } from './decode';
import { encodeTxn } from './encode';
import { Etcd, TXN, type CallOptions } from './etcd3';
import { CANCELLED, cutShort, toStoreError, type Status } from './failures';
import type { EtcdOptions } from './options';
import { StoreError, type Txn, type TxnResult } from './store';
import { callUnary, UNARY_HEADERS } from './unary';

type Interceptor = NonNullable<CallOptions['interceptors']>[number];
type GrpcCall = ReturnType<Parameters<Interceptor>[1]>;

/** Makes one gRPC call, unary or streaming, and settles when it has ended. */
export type Send<T> = (etcd: Etcd, options: CallOptions) => Promise<T>;

const OK = 0;
/** A status on which etcd3 neither calls again nor resets its channels. */
const INERT = { code: 9, details: '' };

/** etcd3's default policies repeat calls unseen, and refuse them for seconds after a failure. */
const once = { execute: async (call: () => unknown) => await call() };
const NO_FAULT_HANDLING = {
  global: once,
  host: () => once,
} as unknown as IOptions['faultHandling'];

const CHANNEL_OPTIONS = {
  // A reply that is too large to receive would hide a transaction that was applied.
  'grpc.max_receive_message_length': -1,
  'grpc.service_config_disable_resolution': 1,
  'grpc.enable_retries': 0,
  'grpc.enable_channelz': 0,
};

/** The way to one member. Each call is attempted once, and fails with a `StoreError`. */
export class Connection {
  readonly #etcd: Etcd;
  readonly #calls = new Set<GrpcCall>();
  readonly #txnHeaders: OutgoingHttpHeaders;

  constructor(
    readonly host: string,
    { credentials, grpcOptions }: EtcdOptions,
  ) {
    this.#etcd = new Etcd({
      hosts: host,
      credentials,
      grpcOptions: { ...CHANNEL_OPTIONS, ...grpcOptions },
      faultHandling: NO_FAULT_HANDLING,
    });
    // Node's own default leaves the brackets off an IPv6 address.
    const authority = grpcOptions?.['grpc.default_authority'] ?? host.replace('https://', '');
    this.#txnHeaders = {
      ...UNARY_HEADERS,
      ':path': TXN,
      ':authority': authority,
      hasleader: 'true',
    };
  }

  async call<T>(send: Send<T>, timeoutMs: number, token?: string): Promise<T> {
    let failure: Status | undefined;
    const interceptor: Interceptor = (options, next) => {
      const call = next(options);
      const start = call.start.bind(call);
      call.start = (metadata, listener) => {
        this.#calls.add(call);
        // A member without a leader then refuses the call, where it would have stayed silent.
        metadata.set('hasleader', 'true');
        if (token) metadata.set('token', token);
        start(metadata, {
          ...listener,
          onReceiveStatus: (status) => {
            this.#calls.delete(call);
            if (status.code !== OK) failure = status;
            listener?.onReceiveStatus?.(failure ? { ...status, ...INERT } : status);
          },
        });
      };
      return call as ReturnType<Interceptor>;
    };
    try {
      const deadline = Date.now() + timeoutMs;
      return await send(this.#etcd, { deadline, interceptors: [interceptor] });
    } catch (error) {
      throw this.#explain(error, failure);
    }
  }

  /**
   * Goes straight onto the connection that gRPC has made, since its layers take about a third of
   * the time that a lone caller's cycle costs the client. Only a call through them can connect anew.
   */
  async txn(txn: Txn, timeoutMs: number, token?: string): Promise<TxnResult> {
    const session = this.#etcd.sockets.session();
    if (!session) return this.call((etcd, options) => etcd.txn(txn, options), timeoutMs, token);
    const headers = token ? { ...this.#txnHeaders, token } : this.#txnHeaders;
    try {
      const reply = await callUnary(session, headers, encodeTxn(txn), timeoutMs);
      if (Buffer.isBuffer(reply)) return decodeTxn(reply);
      throw toStoreError(this.host, reply);
    } catch (error) {
      throw this.#explain(error);
    }
  }

  /** Ends gRPC's calls too, which etcd3 would leave running. The others end with their socket. */
  close(): void {
    for (const call of this.#calls) call.cancelWithStatus(CANCELLED, 'the connection was given up');
    this.#etcd.close();
  }

  #explain(error: unknown, failure?: Status): StoreError {
    if (error instanceof StoreError) return error;
    return toStoreError(this.host, failure ?? cutShort(String(error)));
  }
}
