// What etcd's checks of permissions cost.
import { Lock, LockClient } from 'etcd-fenced-lock';
import type { Etcd } from '../spec/support';
import { interleave, measure, nothing, printSamples, withEtcd } from './support';

async function compareUsers(open: Etcd, guarded: Etcd): Promise<void> {
  const clients = Object.entries({
    'no auth': new LockClient(open.options),
    root: new LockClient(guarded.options),
    'another user': new LockClient({
      ...guarded.options,
      auth: await guarded.addUser('worker', 'locks/'),
    }),
  });
  for (const workers of [256, 1]) {
    const runs = clients.map(([name, client]) => {
      const cycle = (worker: number) => new Lock(client, `lock-${worker}`).withLock(nothing);
      return [name, () => measure(workers, 1000, cycle)];
    });
    const title = `Auth on etcd ${await open.version()}: ${workers} workers`;
    printSamples(title, await interleave(Object.fromEntries(runs)));
  }
  for (const [, client] of clients) await client.close();
}

export function auth(): Promise<void> {
  return withEtcd({}, (open) => withEtcd({ auth: true }, (guarded) => compareUsers(open, guarded)));
}
