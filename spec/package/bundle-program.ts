import type { Etcd } from '../support';

/** The variables that lead a client to a cluster with TLS and a user. */
export function environmentOf(etcd: Etcd): NodeJS.ProcessEnv {
  const { ca, cert, key } = etcd.certificates!.files;
  const { username, password } = etcd.options.auth!;
  return {
    ETCD_ENDPOINTS: etcd.hosts.join(),
    ETCD_CACERT: ca,
    ETCD_CERT: cert,
    ETCD_KEY: key,
    ETCD_USER: `${username}:${password}`,
  };
}

/** A module whose `handOver` logs in, holds, is renewed, and wakes a waiter: every kind of call. */
export const HAND_OVER = `
import { once } from 'node:events';
import { Lock, LockClient } from 'etcd-fenced-lock';

export async function handOver() {
  const [first, second] = [1, 2].map(() => new Lock(new LockClient(), 'job', { ttlMs: 5000 }));
  const hold = await first.acquire();
  const next = second.withLock(({ token }) => token);
  await Promise.all([once(second, 'queued'), once(first, 'renewed')]);
  hold.throwIfLost();
  await hold.release();
  return (await next) > hold.token ? 'handed over' : 'the token did not rise';
}
`;

/** Closes no client, so it ends only where idle clients let it. */
export const MAIN = `${HAND_OVER}\nhandOver().then(console.log);`;
