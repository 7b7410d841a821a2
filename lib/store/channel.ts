import { setMaxListeners } from 'node:events';
import type { ClientHttp2Session } from 'node:http2';
import { isIP } from 'node:net';

interface Subchannel {
  secureConnector?: { connectionOptions?: { servername?: string | undefined } };
  transport?: { session?: ClientHttp2Session } | null;
}

/** What is used of a gRPC channel. A release that lacks one of its insides is left as it is. */
export interface Channel {
  close(): void;
  internalChannel?: {
    subchannelPool?: {
      getOrCreateSubchannel(target: unknown, address: object, ...rest: unknown[]): Subchannel;
    };
  };
}

/** TLS allows no address as a server name: Node 20 warns of one, and current releases refuse it. */
function dropAddressAsName({ secureConnector }: Subchannel): void {
  const options = secureConnector?.connectionOptions;
  if (options && isIP(options.servername ?? '')) options.servername = undefined;
}

/** The connections of a new channel that has a pool of its own. */
export class Sockets {
  readonly #channel: Channel;
  readonly #subchannels = new Set<Subchannel>();
  readonly #closed = new AbortController();

  constructor(channel: Channel) {
    this.#channel = channel;
    const pool = channel.internalChannel?.subchannelPool;
    if (!pool) return;
    const closed = this.#closed.signal;
    setMaxListeners(0, closed);
    const create = pool.getOrCreateSubchannel.bind(pool);
    pool.getOrCreateSubchannel = (target, address, ...rest) => {
      // gRPC hands the address to `net.connect` as its options.
      const options = {
        ...address,
        // It tries once more after the close, and a signal that has aborted would not stop that.
        get signal() {
          closed.throwIfAborted();
          return closed;
        },
      };
      const subchannel = create(target, options, ...rest);
      dropAddressAsName(subchannel);
      this.#subchannels.add(subchannel);
      return subchannel;
    };
  }

  /**
   * There is none after a long idle time, or once the member has asked for a new connection. Nor is
   * there while several addresses of one name are connected, since only gRPC knows which it chose.
   */
  session(): ClientHttp2Session | undefined {
    let open: ClientHttp2Session | undefined;
    for (const { transport } of this.#subchannels) {
      const session = transport?.session;
      if (!session || session.closed || session.destroyed) continue;
      if (open) return undefined;
      open = session;
    }
    return open;
  }

  /**
   * gRPC never ends a socket that is still connecting, or whose peer is silent, and each would stay
   * open and keep the process alive.
   */
  close(): void {
    this.#channel.close();
    // A peer that is alive has been told by then.
    setImmediate(() => this.#closed.abort());
  }
}
