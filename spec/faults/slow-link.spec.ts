import { expect } from 'chai';
import { once } from 'node:events';
import * as http2 from 'node:http2';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { etcdTarget, FencedWriter, Lock } from '../../lib';
import { besideAHold, sized } from './slow-support';
import { rejection, type Scene, useScenarios } from './support';

async function behindProxy(s: Scene) {
  const proxy = await s.proxy();
  return { proxy, client: s.client({ hosts: proxy.host }) };
}

/** An HTTP/2 proxy that answers 413 to a message of more than `maxBytes`, as nginx does. */
async function startLimitingProxy(target: string, maxBytes: number) {
  const etcd = http2.connect(`http://${target}`).on('error', () => {});
  const server = http2.createServer((request, response) => {
    request.once('data', (first: Buffer) => {
      if (first.readUInt32BE(1) > maxBytes) return void response.writeHead(413).end('Too large');
      const onward = etcd.request(request.headers).on('error', () => {});
      onward.on('response', (headers) => {
        const fields = Object.entries(headers).filter(([name]) => name !== ':status');
        response.writeHead(200, Object.fromEntries(fields));
      });
      onward.on('trailers', (trailers) => response.addTrailers(trailers));
      onward.write(first);
      request.pipe(onward).pipe(response);
      response.on('close', () => onward.destroy());
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const { port } = server.unref().address() as AddressInfo;
  return { host: `127.0.0.1:${port}`, stop: () => [server.close(), etcd.destroy()] };
}

describe('Over a slow link', () => {
  const scenario = useScenarios();

  for (const ttlMs of sized([30_000], [30_000, 60_000])) {
    scenario(
      `a hold of ${ttlMs} ms is kept, and others are had, where etcd is 2.5 s late`,
      async (s) => {
        const { proxy, client } = await behindProxy(s);
        const trouble = async () => {
          proxy.delay(2500, 'down');
          const clients = [client, s.client({ hosts: proxy.host })];
          const turns = clients.map((each, n) =>
            new Lock(each, `job-${n}`, { ttlMs }).withLock(() => n),
          );
          await Promise.all([...turns, sleep(sized(0, ttlMs))]);
        };
        await besideAHold(client, trouble, ttlMs);
        proxy.release();
      },
    );
  }

  scenario(
    'a client connects, logs in and holds, with a round trip of 700 ms',
    async (s) => {
      const { proxy, client } = await behindProxy(s);
      proxy.delay(350);
      await besideAHold(client, () => sleep(sized(0, 20_000)));
    },
    { tls: true, auth: true },
  );

  scenario(
    'a caller with a TTL of 2 s costs no other hold, with a round trip of 600 ms',
    async (s) => {
      const { proxy, client } = await behindProxy(s);
      await besideAHold(client, async () => {
        proxy.delay(300);
        const hurried = new Lock(client, 'hurried', { ttlMs: 2000 });
        const signal = AbortSignal.timeout(sized(10_000, 30_000));
        // Its own hold may well be lost: a renewal takes two round trips.
        while (!signal.aborted)
          await hurried.withLock(() => sleep(1000), { signal }).catch(() => {});
      });
    },
  );

  const callers = sized(400, 1000);
  scenario(`${callers} callers are all served at 32 kB/s, and cost no other hold`, async (s) => {
    const { proxy, client } = await behindProxy(s);
    await besideAHold(client, async () => {
      proxy.throttle(32_000);
      const turn = (_: unknown, n: number) => new Lock(client, `job-${n}`).withLock(() => n);
      expect(await Promise.all(Array.from({ length: callers }, turn))).to.have.length(callers);
    });
  });

  scenario('list() ends although a page takes over 2 s, and costs no hold', async (s) => {
    const owner = s.client({ holder: 'x'.repeat(200) });
    const take = (_: unknown, n: number) =>
      new Lock(owner, `job-${n}`, { ttlMs: 600_000 }).acquire();
    const holds = await Promise.all(Array.from({ length: sized(400, 2500) }, take));
    const { proxy, client } = await behindProxy(s);
    await besideAHold(client, async () => {
      proxy.throttle(32_000);
      const names = new Set();
      for await (const { name } of client.list()) names.add(name);
      expect(names.size).to.equal(holds.length + 1);
    });
    await Promise.all(holds.map((hold) => hold.release()));
  });
});

describe('Behind a proxy that limits the size of a request', () => {
  const scenario = useScenarios();

  scenario(
    'a large write fails with the status, and the hold and the writer carry on',
    async (s) => {
      const proxy = await startLimitingProxy(s.etcd.hosts[0]!, 100_000);
      const client = s.client({ hosts: proxy.host });
      await besideAHold(client, async (hold) => {
        const writer = await FencedWriter.open(hold, etcdTarget(client));
        const error = await rejection(writer.write([{ put: 'key', value: 'x'.repeat(500_000) }]));
        expect(error.message).to.include('too large').and.include('413');
        await writer.write([{ put: 'key', value: 'small' }]);
      });
      await client.close();
      proxy.stop();
    },
  );
});
