import { once } from 'node:events';
import { type AddressInfo, connect, createServer, type Socket } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';

/** `up` is towards the server, `down` towards the client. */
export type Direction = 'up' | 'down' | 'both';

interface Rule {
  action: 'pass' | 'hold' | 'swallow';
  delayMs: number;
  /** A link of limited speed, which all the connections that follow this rule share. */
  link?: { bytesPerMs: number; busyUntil: number };
}

/** A slow link delivers in pieces of about a packet. */
const PACKET_BYTES = 1500;

/** One direction of one connection. Bytes keep their order, and the sender's close comes last. */
class Flow {
  /** Bytes received from the sender, whatever became of them. */
  bytes = 0;
  #rule: Rule;
  #to: Socket;
  #queue: { data: Buffer | 'end'; due: number }[] = [];
  #draining = false;

  constructor(from: Socket, to: Socket, rule: Rule) {
    this.#to = to;
    this.#rule = rule;
    from.on('data', (data) => {
      this.bytes += data.length;
      if (this.#rule.action !== 'swallow') this.#push(data);
    });
    from.on('error', () => {}).on('close', () => this.#push('end'));
  }

  /** Bytes received and still to be delivered. */
  get heldBytes(): number {
    return this.#queue.reduce((sum, { data }) => sum + (data === 'end' ? 0 : data.length), 0);
  }

  follow(rule: Rule): void {
    this.#rule = rule;
    void this.#drain();
  }

  #push(data: Buffer | 'end'): void {
    const { delayMs, link } = this.#rule;
    if (!link || data === 'end') this.#queue.push({ data, due: performance.now() + delayMs });
    else {
      for (let at = 0; at < data.length; at += PACKET_BYTES) {
        const packet = data.subarray(at, at + PACKET_BYTES);
        link.busyUntil =
          Math.max(link.busyUntil, performance.now()) + packet.length / link.bytesPerMs;
        this.#queue.push({ data: packet, due: link.busyUntil });
      }
    }
    void this.#drain();
  }

  async #drain(): Promise<void> {
    if (this.#draining) return;
    this.#draining = true;
    while (this.#rule.action === 'pass' && this.#queue[0]) {
      const { data, due } = this.#queue[0];
      if (due > performance.now()) {
        await sleep(due - performance.now(), undefined, { ref: false });
        continue;
      }
      this.#queue.shift();
      if (data === 'end') this.#to.end();
      else this.#to.write(data);
    }
    this.#draining = false;
  }
}

/** The faults, which work alike on one connection and on a whole proxy. */
abstract class Faults {
  protected abstract follow(direction: 'up' | 'down', rule: Rule): void;

  /** Delivers everything `delayMs` late. */
  delay(delayMs: number, direction?: Direction): void {
    this.#set({ action: 'pass', delayMs }, direction);
  }

  /** Delivers no more than `bytesPerSecond` in each direction. */
  throttle(bytesPerSecond: number): void {
    for (const direction of ['up', 'down'] as const) {
      const link = { bytesPerMs: bytesPerSecond / 1000, busyUntil: 0 };
      this.follow(direction, { action: 'pass', delayMs: 0, link });
    }
  }

  /** Drops everything silently. The stream has a gap from then on, so `cut()` is the way back. */
  swallow(direction?: Direction): void {
    this.#set({ action: 'swallow', delayMs: 0 }, direction);
  }

  /** Keeps everything back until `release()`, even where the sender dies meanwhile. */
  hold(direction?: Direction): void {
    this.#set({ action: 'hold', delayMs: 0 }, direction);
  }

  /** Delivers what was held, and ends any delay, throttling or swallowing. */
  release(direction?: Direction): void {
    this.#set({ action: 'pass', delayMs: 0 }, direction);
  }

  #set(rule: Rule, direction: Direction = 'both'): void {
    if (direction !== 'down') this.follow('up', rule);
    if (direction !== 'up') this.follow('down', rule);
  }
}

export class Connection extends Faults {
  readonly up: Flow;
  readonly down: Flow;

  constructor(
    readonly client: Socket,
    readonly server: Socket,
    rules: Record<'up' | 'down', Rule>,
  ) {
    super();
    this.up = new Flow(client, server, rules.up);
    this.down = new Flow(server, client, rules.down);
  }

  /** Closes both ends at once, and drops what was held. */
  cut(): void {
    this.client.destroy();
    this.server.destroy();
  }

  protected follow(direction: 'up' | 'down', rule: Rule): void {
    this[direction].follow(rule);
  }
}

/** A loopback TCP proxy. A fault set on it applies to every connection, present and future. */
export class TcpProxy extends Faults {
  /** The connections with an end still open, oldest first. */
  readonly connections: Connection[] = [];
  /** How many connections were attempted, refused ones included. */
  attempts = 0;
  port = 0;
  #refusing = false;
  #rules: Record<'up' | 'down', Rule> = {
    up: { action: 'pass', delayMs: 0 },
    down: { action: 'pass', delayMs: 0 },
  };
  #server = createServer({ noDelay: true }, (client) => this.#accept(client));

  private constructor(
    private readonly targetPort: number,
    private readonly address: string,
  ) {
    super();
  }

  /** Listens on a free port of 127.0.0.1, unless given another loopback address or a port. */
  static async start(targetPort: number, { address = '127.0.0.1', port = 0 } = {}) {
    const proxy = new TcpProxy(targetPort, address);
    await once(proxy.#server.listen(port, address), 'listening');
    proxy.port = (proxy.#server.address() as AddressInfo).port;
    return proxy;
  }

  get host(): string {
    return `${this.address}:${this.port}`;
  }

  /** Bytes that are delayed or held now. */
  heldBytes(direction: 'up' | 'down'): number {
    return this.connections.reduce((sum, each) => sum + each[direction].heldBytes, 0);
  }

  /** Closes every present connection. */
  cut(): void {
    for (const connection of this.connections.splice(0)) connection.cut();
  }

  /** Resets each new connection at once, until `accept()`. */
  refuse(): void {
    this.#refusing = true;
  }

  accept(): void {
    this.#refusing = false;
  }

  /** Ends every fault, and cuts the connections, since swallowing may have left gaps in them. */
  heal(): void {
    this.cut();
    this.release();
    this.accept();
  }

  async stop(): Promise<void> {
    this.cut();
    await new Promise((resolve) => this.#server.close(resolve));
  }

  protected follow(direction: 'up' | 'down', rule: Rule): void {
    this.#rules[direction] = rule;
    for (const connection of this.connections) connection[direction].follow(rule);
  }

  #accept(client: Socket): void {
    this.attempts++;
    if (this.#refusing) return void client.on('error', () => {}).resetAndDestroy();
    const server = connect({ host: '127.0.0.1', port: this.targetPort, noDelay: true });
    const connection = new Connection(client, server, this.#rules);
    this.connections.push(connection);
    const forget = () => {
      const index = this.connections.indexOf(connection);
      if (client.destroyed && server.destroyed && index >= 0) this.connections.splice(index, 1);
    };
    client.on('close', forget);
    server.on('close', forget);
  }
}

/** Starts a proxy to a port on loopback, given as a number, `host:port` or a URL. */
export function startProxy(target: number | string): Promise<TcpProxy> {
  return TcpProxy.start(Number(/(\d+)\/?$/.exec(String(target))?.[1]));
}
