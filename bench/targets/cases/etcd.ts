import { randomBytes } from 'node:crypto';
import { etcdTarget, FencedWriter, Lock, LockClient } from '../../../lib';
import { startEtcd } from '../../../spec/support';
import type { Cases } from '../case';

const WRITES = [
  { title: '1 key of 100 B', keys: 1, bytes: 100 },
  { title: '64 keys of 100 B', keys: 64, bytes: 100 },
  { title: '1 key of 512 KiB', keys: 1, bytes: 512 * 1024 },
];

/** The unfenced write is one transaction of the same puts, sent by etcd3. */
export const cases: Cases = async function* () {
  const etcd = await startEtcd({ disk: true });
  try {
    await using client = new LockClient(etcd.options);
    await using hold = await new Lock(client, 'bench').acquire();
    const writer = await FencedWriter.open(hold, etcdTarget(client));
    const { kv } = etcd.client;

    for (const { title, keys, bytes } of WRITES) {
      const value = randomBytes(bytes);
      const changes = Array.from({ length: keys }, (_, index) => ({ put: `key/${index}`, value }));
      const puts = () =>
        changes.map(({ put }) => ({ request_put: { key: Buffer.from(put), value } }));
      yield {
        title,
        unfenced: () => kv.txn({ success: puts() }),
        fenced: () => writer.write(changes),
      };
    }

    let token = 0;
    yield {
      title: 'a takeover, beside one put',
      unfenced: () => kv.put({ key: Buffer.from('token'), value: Buffer.from(`${token}`) }),
      fenced: () => FencedWriter.open({ name: 'taken', token: ++token }, etcdTarget(client)),
    };
  } finally {
    await etcd.stop();
  }
};
