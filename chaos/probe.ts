import type { Etcd, Member } from '../spec/support';
import { type Event, now, stamp } from './history';
import { LONG_TTL_MS, PROBE_EVERY_MS } from './plan';

function timeWrite({ client }: Member): Promise<number | null> {
  const since = now();
  return client.kv
    .put({ key: Buffer.from('probe') }, { deadline: Date.now() + LONG_TTL_MS / 5 })
    .then(
      () => Math.round(now() - since),
      () => null,
    );
}

/**
 * Records which members could serve a write, and how fast. The faults alone do not tell, since an
 * election takes as long as it takes. Returns the function that stops it.
 */
export function startProbing(etcd: Etcd, history: Event[]): () => Promise<unknown> {
  const pending = new Set<Promise<unknown>>();
  const timer = setInterval(() => {
    const since = now();
    const probe = Promise.all(etcd.members.map(timeWrite)).then((tookMs) => {
      history.push(stamp({ is: 'probe', since, tookMs }));
      pending.delete(probe);
    });
    pending.add(probe);
  }, PROBE_EVERY_MS);
  return () => {
    clearInterval(timer);
    return Promise.all(pending);
  };
}
