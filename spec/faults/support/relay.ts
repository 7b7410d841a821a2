import { once } from 'node:events';
import * as http2 from 'node:http2';
import type { AddressInfo } from 'node:net';
import { PassThrough } from 'node:stream';

/** A gRPC method of etcd's, with its transactions told apart by what they do to a queue. */
export type Kind =
  'join' | 'leave' | 'Txn' | 'Range' | 'LeaseGrant' | 'LeaseKeepAlive' | 'LeaseRevoke' | 'Watch';

/** The protobuf tags of a delete, each followed by a length, and then its key. */
// eslint-disable-next-line no-control-regex
const DELETE = /\x1a.\x0a.locks\//s;

function kindOf(path: string, request: string): Kind {
  const method = path.slice(path.lastIndexOf('/') + 1) as Kind;
  if (method !== 'Txn') return method;
  if (request.includes('"queuedAt"')) return 'join';
  return DELETE.test(request) ? 'leave' : 'Txn';
}

/** One call on its way through the relay. */
export class Call {
  /** Resolves once etcd has begun to reply, whether or not the client is told. */
  readonly answered: Promise<unknown>;
  readonly #client: http2.ServerHttp2Stream;
  #forward!: () => void;
  #resume: (() => void) | undefined;
  #replies = Promise.resolve();

  constructor(
    readonly kind: Kind,
    /** Its first bytes, as Latin-1. */
    readonly request: string,
    client: http2.ServerHttp2Stream,
    send: () => http2.ClientHttp2Stream,
  ) {
    this.#client = client;
    this.answered = new Promise<void>((resolve) => (this.#forward = resolve)).then(() =>
      this.#passReplies(send()),
    );
  }

  /** Keeps back what etcd sends from now on, until `deliver()`. */
  holdReplies(): void {
    const resumed = new Promise<void>((resolve) => (this.#resume = resolve));
    this.#replies = this.#replies.then(() => resumed);
  }

  /** Sends the request to etcd, even where the client has given up on it. */
  forward(): Promise<unknown> {
    this.#forward();
    return this.answered;
  }

  /** Lets through whatever was held. */
  deliver(): Promise<unknown> {
    this.#resume?.();
    return this.forward();
  }

  /** Fails the call for the client. A request that is held can still be delivered. */
  cut(): void {
    this.#client.close(http2.constants.NGHTTP2_INTERNAL_ERROR);
  }

  #passReplies(etcd: http2.ClientHttp2Stream): Promise<unknown> {
    const client = this.#client;
    const reply = (step: () => unknown) => {
      this.#replies = this.#replies.then(() => void (client.closed || step()));
    };
    etcd.on('response', (headers) => {
      const endStream = 'grpc-status' in headers;
      reply(() => client.respond(headers, { endStream, waitForTrailers: !endStream }));
    });
    etcd.on('data', (data) => reply(() => client.write(data)));
    etcd.on('trailers', (trailers) => {
      reply(() => client.once('wantTrailers', () => client.sendTrailers(trailers)).end());
    });
    etcd.on('error', () => reply(() => this.cut()));
    const answered = new Promise((resolve) => etcd.on('response', resolve).on('close', resolve));
    const closed = new Promise((resolve) => client.on('close', resolve).closed && resolve(true));
    void Promise.all([answered, closed]).then(() => etcd.destroy());
    return answered;
  }
}

/** Stands between a client and one member, and delays or loses single calls. It speaks no TLS. */
export class Relay {
  /** Every call so far, oldest first. */
  readonly calls: Call[] = [];
  /** Takes charge of every call of a kind. One that it does not forward never reaches etcd. */
  readonly rules = new Map<Kind, (call: Call) => unknown>();
  readonly #server = http2.createServer();
  readonly #sessions = new Set<http2.Http2Session>();

  static async start(target: string): Promise<Relay> {
    const relay = new Relay();
    relay.#server.on('session', (session) => relay.#track(session));
    relay.#server.on('stream', (stream, headers) => relay.#accept(target, stream, headers));
    await once(relay.#server.listen(0, '127.0.0.1'), 'listening');
    return relay;
  }

  get host(): string {
    return `127.0.0.1:${(this.#server.address() as AddressInfo).port}`;
  }

  of(kind: Kind): Call[] {
    return this.calls.filter((call) => call.kind === kind);
  }

  /** The next call of this kind, which etcd has not seen. */
  holdRequest(kind: Kind): Promise<Call> {
    return new Promise((resolve) => {
      this.rules.set(kind, (call) => this.rules.delete(kind) && resolve(call));
    });
  }

  /** The next call of this kind, once etcd has answered it and before the client is told. */
  async holdReply(kind: Kind): Promise<Call> {
    const call = await this.holdRequest(kind);
    call.holdReplies();
    await call.forward();
    return call;
  }

  async stop(): Promise<void> {
    for (const session of this.#sessions) session.destroy();
    await new Promise((resolve) => this.#server.close(resolve));
  }

  #track<Session extends http2.Http2Session>(session: Session): Session {
    this.#sessions.add(session);
    return session.on('error', () => {}).on('close', () => this.#sessions.delete(session));
  }

  #accept(target: string, client: http2.ServerHttp2Stream, headers: http2.IncomingHttpHeaders) {
    const request = new PassThrough();
    client.on('error', () => {}).pipe(request);
    client.once('data', (first: Buffer) => {
      const text = first.toString('latin1');
      const call = new Call(kindOf(headers[':path']!, text), text, client, () => {
        const session = this.#track(http2.connect(`http://${target}`));
        return request.pipe(session.request(headers)).on('close', () => session.destroy());
      });
      this.calls.push(call);
      (this.rules.get(call.kind) ?? (() => call.forward()))(call);
    });
  }
}
