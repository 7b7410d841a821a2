import FakeTimers from '@sinonjs/fake-timers';
import { expect } from 'chai';
import { once } from 'node:events';
import * as http2 from 'node:http2';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import { buffer } from 'node:stream/consumers';
import { PROOF_OF_MAJORITY } from '../../lib/lease/renewal';
import { Connection } from '../../lib/store/connection';
import { rejection } from '../support';

type Stream = http2.ServerHttp2Stream;

/** A reply to a transaction that says `succeeded`, behind gRPC's prefix. */
const SUCCEEDED = Buffer.from([0, 0, 0, 0, 2, 0x10, 1]);

function reply(stream: Stream, chunks: Buffer[], trailers: object = { 'grpc-status': 0 }): void {
  stream.respond({ 'content-type': 'application/grpc' }, { waitForTrailers: true });
  stream.on('wantTrailers', () => stream.sendTrailers({ ...trailers }));
  for (const chunk of chunks) stream.write(chunk);
  stream.end();
}

describe('a transaction on a connection that is open', () => {
  let server: http2.Http2Server;
  let connection: Connection;
  let answer: (stream: Stream) => void;
  let requests: http2.IncomingHttpHeaders[];
  const send = (timeoutMs = 30_000) => connection.txn(PROOF_OF_MAJORITY, timeoutMs, 'secret');
  const succeed = (stream: Stream) => reply(stream, [SUCCEEDED]);

  beforeEach(async () => {
    [requests, answer] = [[], succeed];
    server = http2.createServer().on('stream', (stream, headers) => {
      requests.push(headers);
      void buffer(stream.on('error', () => {})).then(() => answer(stream));
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    const grpcOptions = { 'grpc.default_authority': 'etcd.test' };
    const { port } = server.address() as AddressInfo;
    connection = new Connection(`127.0.0.1:${port}`, { grpcOptions });
    await send();
  });

  afterEach(async () => {
    connection.close();
    await new Promise((resolve) => server.close(resolve));
  });

  it("goes round gRPC's layers, and says all that they would", async () => {
    expect(await send()).to.include({ succeeded: true });
    const [throughGrpc, direct] = requests;
    expect(throughGrpc).to.have.property('user-agent');
    expect(direct).not.to.have.property('user-agent');
    expect(throughGrpc).to.include(Object.fromEntries(Object.entries(direct!)));
    expect(direct).to.include({ ':authority': 'etcd.test', hasleader: 'true', token: 'secret' });
  });

  it('names an IPv6 member as gRPC does, in brackets', async () => {
    const { port } = server.address() as AddressInfo;
    const host = `[::ffff:127.0.0.1]:${port}`;
    const other = new Connection(host, {});
    try {
      await other.txn(PROOF_OF_MAJORITY, 30_000);
      await other.txn(PROOF_OF_MAJORITY, 30_000);
    } finally {
      other.close();
    }
    expect(requests.slice(1).map((headers) => headers[':authority'])).to.eql([host, host]);
  });

  it('stays with the address that gRPC chose, where an earlier one connects late', async () => {
    const late = http2.createServer().on('stream', (stream) => {
      stream.respond({ 'grpc-status': 14, 'grpc-message': 'no leader' }, { endStream: true });
    });
    const door = createServer();
    await once(door.listen(0, '127.0.0.1'), 'listening');
    const knocked = once(door, 'connection') as Promise<[Socket]>;
    // As a name with two addresses resolves.
    const addresses = [door, server].map((at) => `127.0.0.1:${(at.address() as AddressInfo).port}`);
    const grpcOptions = { 'grpc.default_authority': 'etcd.test' };
    const other = new Connection(`ipv4:${addresses.join()}`, { grpcOptions });
    try {
      await other.txn(PROOF_OF_MAJORITY, 30_000);
      const opened = once(late, 'session') as Promise<[http2.Http2Session]>;
      late.emit('connection', ...(await knocked));
      await once((await opened)[0], 'localSettings');
      expect(await other.txn(PROOF_OF_MAJORITY, 30_000)).to.include({ succeeded: true });
    } finally {
      other.close();
      door.close();
    }
  });

  it('connects anew once the member has closed the connection in good order', async () => {
    let closed: Promise<unknown> | undefined;
    answer = (stream) => {
      const session = stream.session!;
      closed = once(session, 'close');
      stream.on('close', () => session.close());
      succeed(stream);
    };
    await send();
    await closed;
    answer = succeed;
    expect(await send()).to.include({ succeeded: true });
  });

  it('puts together a reply that comes in pieces', async () => {
    const padding = [0x22, 0x80, 0x80, 0x04, ...Buffer.alloc(2 ** 16)];
    answer = (stream) => reply(stream, [Buffer.from([0, 0, 1, 0, 6, ...padding, 0x10, 1])]);
    expect(await send()).to.include({ succeeded: true });
  });

  it('reads a refusal that comes without a body, and with escapes', async () => {
    const status = { 'grpc-status': 5, 'grpc-message': 'requested%20lease not found, 100%' };
    answer = (stream) => stream.respond(status, { endStream: true });
    const error = await rejection(send());
    expect(error).to.include({ failure: 'lease-gone' });
    expect(error.message).to.match(/: requested lease not found, 100%$/);
  });

  const FAULTS: Record<string, (stream: Stream) => void> = {
    'has no status': (stream) => reply(stream, [SUCCEEDED], { other: 1 }),
    'has no message': (stream) => reply(stream, []),
    'has part of a message': (stream) => reply(stream, [SUCCEEDED.subarray(0, 5)]),
    'has two messages': (stream) => reply(stream, [SUCCEEDED, SUCCEEDED]),
    'is compressed': (stream) => reply(stream, [Buffer.from([1, ...SUCCEEDED.subarray(1)])]),
    'cannot be decoded': (stream) => reply(stream, [Buffer.from([0, 0, 0, 0, 1, 0x10])]),
    "is a proxy's error": (stream) => stream.respond({ ':status': 502 }, { endStream: true }),
    'is a reset': (stream) => stream.close(http2.constants.NGHTTP2_REFUSED_STREAM),
    'is a cancellation': (stream) => stream.close(http2.constants.NGHTTP2_CANCEL),
    'is a dropped connection': (stream) => stream.session!.destroy(),
  };
  for (const [fault, commit] of Object.entries(FAULTS)) {
    it(`is unanswered, without waiting for its deadline, where the reply ${fault}`, async () => {
      answer = commit;
      const error = await rejection(send());
      expect(error).to.include({ failure: 'unanswered' });
      expect(error.message).not.to.include('no reply within');
    });
  }

  it('keeps the process alive although timers are faked', async () => {
    const timers = () => process.getActiveResourcesInfo().filter((kind) => kind === 'Timeout');
    const before = timers().length;
    const time = FakeTimers.install({ toFake: ['setTimeout', 'clearTimeout'] });
    const sent = send();
    const during = timers().length;
    await sent.finally(() => time.uninstall());
    expect(during).to.equal(before + 1);
  });

  it('is unanswered at its deadline, and is then cancelled', async () => {
    const opened = once(server, 'stream') as Promise<[Stream]>;
    const closed = opened.then(([stream]) => once(stream, 'close').then(() => stream.rstCode));
    answer = () => {};
    expect(await rejection(send(200))).to.include({ failure: 'unanswered' });
    expect(await closed).to.equal(http2.constants.NGHTTP2_CANCEL);
  });
});
