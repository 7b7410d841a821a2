import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import type { Library } from './library';

export interface HolderPlan {
  library: Library;
  hosts: string[];
  name: string;
  ttlMs: number;
}

/** A healthy worker with one hold, on a client and a lease of its own. */
export interface Holder {
  /** Why it has lost the hold, if it has. */
  loss?: string;
  /** Asks etcd about the hold one last time, and lets it go. */
  finish(): Promise<void>;
}

const RETRY_MS = 200;

async function viaLibrary({ library, hosts, name, ttlMs }: HolderPlan): Promise<Holder> {
  const client = new library.LockClient({ hosts });
  const hold = await new library.Lock(client, name, { ttlMs, stallTimeoutMs: Infinity }).acquire();
  const holder: Holder = {
    async finish() {
      if (!(await client.isCurrent(name, hold.token))) holder.loss ??= 'revoked';
      await hold.release();
      await client.close();
    },
  };
  client.on('lost', ({ error }) => (holder.loss ??= error.reason));
  return holder;
}

/** A worker as docs/http.md describes it, with a replica of its own. */
async function viaHttp({ library, hosts, name, ttlMs }: HolderPlan): Promise<Holder> {
  const client = new library.LockClient({ hosts, unavailableTimeoutMs: 5000 }); // As `serve` has it.
  const server = createServer(library.lockHandler(client));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}/v1/locks/${name}`;

  async function send(method: string, fields: object) {
    const sentAt = performance.now();
    const headers = { 'content-type': 'application/json' };
    const body = JSON.stringify({ holder: name, ...fields });
    const response = await fetch(url, { method, headers, body });
    return { sentAt, status: response.status, text: await response.text() };
  }

  const granted = await send('POST', { seconds: ttlMs / 1000 });
  if (granted.status !== 201) throw new Error(`${name} was not granted: ${granted.text}`);
  const { token } = JSON.parse(granted.text);
  const finishing = new AbortController();
  const { signal } = finishing;

  /** Resolves to the reason of a loss, or to nothing after a last renewal. */
  async function keep(): Promise<string | undefined> {
    for (let renewedAt = granted.sentAt; ;) {
      const waitMs = Math.max(renewedAt + ttlMs / 3 - performance.now(), RETRY_MS);
      await sleep(waitMs, undefined, { signal }).catch(() => sleep(RETRY_MS));
      const isLast = signal.aborted;
      const { sentAt, status } = await send('PUT', { token });
      if (performance.now() > renewedAt + ttlMs) return 'expired';
      if (status === 409) return 'revoked';
      if (status === 200 && isLast) return undefined;
      if (status === 200) renewedAt = sentAt;
    }
  }

  const kept = keep().then((loss) => (holder.loss = loss));
  const holder: Holder = {
    async finish() {
      finishing.abort();
      await kept;
      await send('DELETE', { token });
      server.close();
      await client.close();
    },
  };
  return holder;
}

/** The ways to hold a lock. */
export const WAYS = { library: viaLibrary, HTTP: viaHttp };
export type Way = keyof typeof WAYS;
