import { once } from 'node:events';
import { connect, createServer, type Server, type Socket } from 'node:net';
import { pipeline } from 'node:stream';
import { startProxy, type TcpProxy } from '../proxy';
import type { MemberPlan } from './etcd-member';

/** The connections that one member makes to another. */
interface Link {
  /** Undefined for requests that do not name their sender, such as a forwarded keepalive. */
  from: MemberPlan | undefined;
  to: MemberPlan;
  proxy: TcpProxy;
}

/**
 * A proxy for each ordered pair of members. A member has one address for all its peers, so a listener
 * there passes each connection to the proxy of the sender that its first request names.
 */
export class PeerLinks {
  readonly #links: Link[] = [];
  readonly #listeners: Server[] = [];

  constructor(private readonly members: MemberPlan[]) {}

  async start(): Promise<void> {
    for (const to of this.members) {
      for (const from of [...this.members.filter((member) => member !== to), undefined]) {
        this.#links.push({ from, to, proxy: await startProxy(to.peerPort) });
      }
      const listener = createServer({ noDelay: true }, (socket) => this.#route(socket, to));
      this.#listeners.push(listener);
      await once(listener.listen(Number(new URL(to.peerUrl).port), '127.0.0.1'), 'listening');
    }
  }

  /** The proxies between a member and all the others, or between it and `other`. */
  of(member: MemberPlan, other?: MemberPlan): TcpProxy[] {
    return this.#links
      .filter(({ from, to }) => [from, to].includes(member))
      .filter(({ from, to }) => !other || [from, to].includes(other))
      .map(({ proxy }) => proxy);
  }

  async stop(): Promise<void> {
    for (const listener of this.#listeners) listener.close();
    await Promise.all(this.#links.map(({ proxy }) => proxy.stop()));
  }

  #route(socket: Socket, receiver: MemberPlan): void {
    socket.on('error', () => {});
    socket.once('data', (head) => {
      const sender = /^X-PeerURLs: (\S+)/im.exec(head.toString('latin1'))?.[1];
      const link = this.#links.find(({ from, to }) => to === receiver && from?.peerUrl === sender);
      const onward = connect({ host: '127.0.0.1', port: link!.proxy.port, noDelay: true });
      onward.write(head);
      pipeline(socket, onward, socket, () => {});
    });
  }
}
