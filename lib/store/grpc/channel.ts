// gRPC's stable API cannot end a socket that is still connecting or whose peer is silent, and each
// would stay open and keep the process alive. So this file, and no other, uses two of the extension
// points that grpc-js exports as `experimental`. spec/store/channel.spec.ts fails if they change.
import { once } from 'node:events';
import type { Socket } from 'node:net';
import type { SecureContext } from 'node:tls';
import {
  CallCredentials,
  ChannelCredentials,
  experimental,
  type ChannelOptions,
  type Client,
} from '@grpc/grpc-js';
import { joinHost } from '../config/hosts';
import type { HttpProxy } from '../config/proxy';
import { setImmediate } from '../timers';
import { openTunnel, startTls } from './handshake';
import { EtcdClient } from './service';

/** One place at which etcd can be reached. */
export interface Member {
  /** The entry of `hosts` that it belongs to. */
  readonly host: string;
  /** Tells it from every other member, in errors too. */
  readonly label: string;
  /** The host's name, for which the server must have a certificate. */
  readonly name: string;
  readonly port: number;
  /** One of the name's addresses, or the proxy that looks the name up for us. */
  readonly via: string | HttpProxy;
}

const SCHEME = 'etcd-member';
const ADDRESS = `${experimental.SUBCHANNEL_ARGS_EXCLUDE_KEY_PREFIX}.etcd_member_address`;

const DEFAULT_OPTIONS: ChannelOptions = { 'grpc.enable_channelz': 0 };
/** These override the user's `grpcOptions`. */
const FIXED_OPTIONS: ChannelOptions = {
  // Large, since a reply that is refused would hide a transaction that was applied. Not unlimited,
  // since gRPC reads the first characters of a proxy's error page as a length. That is above this
  // limit, so the call fails at once and with the page's HTTP status.
  'grpc.max_receive_message_length': 2 ** 29 - 1,
  'grpc.max_send_message_length': -1,
  // A call that gRPC repeated would hide an unknown outcome.
  'grpc.enable_retries': 0,
  'grpc.enable_http_proxy': 0,
  'grpc.use_local_subchannel_pool': 1,
};

/** Gives gRPC the one address in the channel's options, which gRPC passes to `net.connect`. */
class FixedResolver implements experimental.Resolver {
  #report: (() => void) | undefined;

  constructor(_: unknown, listener: experimental.ResolverListener, options: ChannelOptions) {
    const addresses = [options[ADDRESS] as experimental.SubchannelAddress];
    this.#report = () => listener(experimental.statusOrFromValue([{ addresses }]), {}, null, '');
  }

  static getDefaultAuthority({ path }: experimental.GrpcUri): string {
    return path;
  }

  updateResolution(): void {
    queueMicrotask(() => {
      const report = this.#report;
      this.destroy();
      report?.();
    });
  }

  destroy(): void {
    this.#report = undefined;
  }
}
experimental.registerResolver(SCHEME, FixedResolver);

/** Lets gRPC open one socket, and hands that to `handshake`. */
class OneSocket extends ChannelCredentials {
  #used = false;

  constructor(
    private readonly secure: boolean,
    private readonly handshake: (socket: Socket) => Promise<Socket>,
  ) {
    super();
  }

  _isSecure(): boolean {
    return this.secure;
  }

  _equals(other: ChannelCredentials): boolean {
    return other === this;
  }

  _createSecureConnector(): experimental.SecureConnector {
    const callCredentials = CallCredentials.createEmpty();
    return {
      waitForReady: () => {
        if (this.#used) return Promise.reject(new Error('the connection has ended'));
        this.#used = true;
        return Promise.resolve();
      },
      connect: async (socket) => ({ socket: await this.handshake(socket), secure: this.secure }),
      getCallCredentials: () => callCredentials,
      destroy: () => (this.#used = true),
    };
  }
}

/** A gRPC client on a single socket. It never connects again, so its peer stays the same. */
export class Channel {
  readonly client: Client;
  /** The socket's first error, which says more than gRPC's status does. */
  error: Error | undefined;
  readonly #closed = new AbortController();
  #socket: Socket | undefined;

  constructor({ name, port, via }: Member, tls: SecureContext | undefined, given: ChannelOptions) {
    const authority = joinHost(name, port);
    const credentials = new OneSocket(tls !== undefined, async (plain) => {
      this.#adopt(plain);
      if (typeof via !== 'string') await openTunnel(plain, via, authority);
      if (!tls) return plain;
      const secure = startTls(plain, tls, given['grpc.ssl_target_name_override'] ?? name);
      this.#adopt(secure);
      await once(secure, 'secureConnect', { signal: this.#closed.signal });
      return secure;
    });
    const peer = typeof via === 'string' ? { host: via, port } : { host: via.name, port: via.port };
    this.client = new EtcdClient(`${SCHEME}:${authority}`, credentials, {
      ...DEFAULT_OPTIONS,
      ...given,
      ...FIXED_OPTIONS,
      [ADDRESS]: { ...peer, signal: this.#closed.signal },
    });
  }

  /** How much the peer has sent so far. */
  get bytesRead(): number {
    return this.#socket?.bytesRead ?? 0;
  }

  close(): void {
    this.client.close();
    // After one turn, in which gRPC can close the HTTP/2 session in good order.
    setImmediate(() => {
      this.#closed.abort();
      this.#socket?.destroy();
    });
  }

  #adopt(socket: Socket): void {
    this.#socket = socket.on('error', (error) => (this.error ??= error));
  }
}
