import FakeTimers from '@sinonjs/fake-timers';
import { expect } from 'chai';
import { once } from 'node:events';
import * as http2 from 'node:http2';
import type { AddressInfo } from 'node:net';
import { StoreError } from '../../lib/store/store';
import { rejection, until } from '../support';
import { put, useStores } from './stores';

type Stream = http2.ServerHttp2Stream;

/** A reply to a transaction that says `succeeded`, behind gRPC's prefix. */
const SUCCEEDED = Buffer.from([0, 0, 0, 0, 2, 0x10, 1]);
const EMPTY = Buffer.alloc(5);

function reply(stream: Stream, chunks: Buffer[], trailers: object = { 'grpc-status': 0 }): void {
  stream.respond({ 'content-type': 'application/grpc' }, { waitForTrailers: true });
  stream.on('wantTrailers', () => stream.sendTrailers({ ...trailers }));
  for (const chunk of chunks) stream.write(chunk);
  stream.end();
}

describe('a transaction, on a server that can answer as etcd never would', () => {
  const stores = useStores();
  let store: ReturnType<typeof stores.open>;
  let answer: (stream: Stream) => void;
  let requests: http2.IncomingHttpHeaders[];
  let sessions: http2.Http2Session[];
  let port: number;
  const succeed = (stream: Stream) => reply(stream, [SUCCEEDED]);

  beforeEach(async () => {
    [requests, sessions, answer] = [[], [], succeed];
    const server = http2.createServer().on('session', (session) => sessions.push(session));
    server.on('stream', (stream, headers) => {
      stream.on('error', () => {}).resume();
      if (!headers[':path']!.endsWith('/Txn')) return reply(stream, [EMPTY]);
      requests.push(headers);
      answer(stream);
    });
    await once(server.listen(0, '127.0.0.1'), 'listening');
    stores.keep({ stop: () => once(server.close(), 'close') });
    ({ port } = server.address() as AddressInfo);
    store = stores.open({ hosts: `127.0.0.1:${port}` });
    await put(store);
  });

  it('asks for a leader, and names its host or the authority in grpcOptions', async () => {
    const ipv6 = `[::ffff:127.0.0.1]:${port}`;
    await put(stores.open({ hosts: ipv6 }));
    await put(stores.open({ hosts: ipv6, grpcOptions: { 'grpc.default_authority': 'etcd.test' } }));
    const authorities = requests.map((headers) => headers[':authority']);
    expect(authorities).to.eql([`127.0.0.1:${port}`, ipv6, 'etcd.test']);
    expect(requests[0]).to.include({ hasleader: 'true' });
  });

  it('is answered, and so is the next, where the server ends the connection in good order', async () => {
    answer = (stream) => {
      stream.session!.close();
      void until(() => store.events.length > 1).then(() => succeed(stream));
    };
    expect(await put(store)).to.include({ succeeded: true });
    answer = succeed;
    expect(await put(store)).to.include({ succeeded: true });
    expect(sessions).to.have.length(2);
  });

  it('is not held to the message sizes in grpcOptions', async () => {
    const grpcOptions = { 'grpc.max_receive_message_length': 1, 'grpc.max_send_message_length': 8 };
    const limited = stores.open({ hosts: `127.0.0.1:${port}`, grpcOptions });
    expect(await put(limited, 'key', 'x'.repeat(100))).to.include({ succeeded: true });
  });

  const PAGES = { 'no page': '', 'a page': '<html>Too large</html>', JSON: '{"error":413}' };
  for (const [what, page] of Object.entries(PAGES)) {
    it(`is too large, with the status, where a proxy answers 413 with ${what}`, async () => {
      answer = (stream) => {
        stream.respond({ ':status': 413 }, { endStream: !page });
        if (page) stream.end(page);
        stream.pause();
      };
      const error = await rejection(put(store, 'key', 'x'.repeat(1e6)));
      expect(error).to.include({ failure: 'too-large' });
      expect(error.message).to.include('413');
    });
  }

  const FAULTS: Record<string, (stream: Stream) => void> = {
    'has no status': (stream) => reply(stream, [SUCCEEDED], { other: 1 }),
    'has no message': (stream) => reply(stream, []),
    'has part of a message': (stream) => reply(stream, [SUCCEEDED.subarray(0, 5)]),
    "is a proxy's error": (stream) => stream.respond({ ':status': 502 }, { endStream: true }),
    'is a reset': (stream) => stream.close(http2.constants.NGHTTP2_REFUSED_STREAM),
    'is a cancellation': (stream) => stream.close(http2.constants.NGHTTP2_CANCEL),
  };
  for (const [fault, commit] of Object.entries(FAULTS)) {
    it(`is unanswered, sent once, and keeps its connection, where the reply ${fault}`, async () => {
      answer = commit;
      const error = await rejection(put(store));
      expect(error).to.include({ failure: 'unanswered' });
      expect(error.message).not.to.include('no reply within');
      answer = succeed;
      await put(store);
      expect([requests.length, store.events.length]).to.eql([3, 1]);
    });
  }

  it('is unanswered, and sent once, where the connection is dropped', async () => {
    answer = (stream) => stream.session!.destroy();
    expect(await rejection(put(store))).to.include({ failure: 'unanswered' });
    expect(requests).to.have.length(2);
  });

  it("is not etcd's silence where the store cannot write the request or read the reply", async () => {
    answer = (stream) => reply(stream, [Buffer.from([0, 0, 0, 0, 1, 0x10])]);
    for (const call of [() => put(store), () => store.txn({} as never, 1000)]) {
      expect(await rejection(call()))
        .to.be.instanceOf(Error)
        .and.not.instanceOf(StoreError);
    }
  });

  it('is given up and cancelled where only it gets no reply, although timers are faked', async () => {
    let closed: Promise<number> | undefined;
    answer = (stream) => (closed = once(stream, 'close').then(() => stream.rstCode));
    const time = FakeTimers.install({ toFake: ['setTimeout', 'setInterval', 'performance'] });
    const error = await rejection(put(store)).finally(() => time.uninstall());
    expect(error).to.include({ failure: 'unanswered' });
    expect(await closed).to.be.oneOf([http2.constants.NGHTTP2_CANCEL]);
    expect(store.events).to.have.length(1);
  });
});
