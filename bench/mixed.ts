// Workers whose names sometimes collide, which the headline's never do.
import { Lock, LockClient } from 'etcd-fenced-lock';
import { figure, interleave, measure, nothing, printSamples, withEtcd } from './support';

const WORKERS = 256;

export function mixed(): Promise<void> {
  return withEtcd({}, async (etcd) => {
    const client = new LockClient(etcd.options);
    const run = (nameFor: (worker: number) => string) => () =>
      measure(WORKERS, 1000, (worker) => new Lock(client, nameFor(worker)).withLock(nothing));
    const runs = [1_000_000, 10_000, 100].map((names) => [
      `at random from ${figure(names)}`,
      run(() => `${names}-${Math.floor(Math.random() * names)}`),
    ]);
    const own = run((worker) => `own-${worker}`);
    const samples = await interleave({ 'its own': own, ...Object.fromEntries(runs) });
    printSamples(`Cycles: ${WORKERS} workers, by the name that each takes`, samples);
    await client.close();
  });
}
