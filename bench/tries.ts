// `tryAcquire`, on a held lock and on free ones.
import { Lock, LockClient } from 'etcd-fenced-lock';
import { interleave, measure, printSamples, withEtcd } from './support';

export function tries(): Promise<void> {
  return withEtcd({}, async (etcd) => {
    const [holder, client] = [new LockClient(etcd.options), new LockClient(etcd.options)];
    await new Lock(holder, 'held', { stallTimeoutMs: Infinity }).acquire();
    const held = new Lock(client, 'held');
    const takeFree = async (worker: number) =>
      (await new Lock(client, `free-${worker}`).tryAcquire())!.release();
    const runs = [1, 256].flatMap((workers) => [
      [`${workers} on one held lock`, () => measure(workers, 1000, () => held.tryAcquire())],
      [`${workers} on free locks, with release`, () => measure(workers, 1000, takeFree)],
    ]);
    printSamples('tryAcquire, by workers', await interleave(Object.fromEntries(runs)));
    await Promise.all([holder.close({ graceMs: 0 }), client.close()]);
  });
}
