// A worker of partitioned-consumer.mts. It applies the messages of the partitions that it owns.
import { setTimeout as sleep } from 'node:timers/promises';
import { FencedWriter, type Hold, LockClient, Partitions } from 'etcd-fenced-lock';
import { postgresTarget } from 'etcd-fenced-lock/postgres';
import { Pool } from 'pg';

const { name, hosts, database, count } = JSON.parse(process.argv[2] ?? '');
const say = (text: string) => console.log(`${name}  ${text}`);
const client = new LockClient({ hosts });
const pool = new Pool(database);
const target = postgresTarget(pool);
process.once('SIGTERM', () => void client.close());

let freezes = false;
process.once('SIGUSR2', () => (freezes = true));

/** Stands for a long garbage collection or a paused VM. */
function freeze(partition: number) {
  freezes = false;
  say(`FREEZES half way through a message of partition ${partition}`);
  process.kill(process.pid, 'SIGSTOP');
  say('WAKES, and carries on');
}

async function consume(hold: Hold, partition: number) {
  const db = await FencedWriter.open(hold, target);
  // Read only now: until the writer was open, an older owner could still move the offset.
  const { rows } = await pool.query('SELECT next FROM offsets WHERE partition = $1', [partition]);
  let next: number = rows[0].next;
  say(`takes partition ${partition} at offset ${next}`);

  while (!hold.signal.aborted) {
    const { rows: messages } = await pool.query(
      'SELECT body FROM messages WHERE partition = $1 AND position = $2',
      [partition, next],
    );
    if (messages.length === 0) {
      await sleep(50);
      continue;
    }
    // The effect and the offset are one fenced transaction.
    await db.write(async (tx) => {
      await tx.query('INSERT INTO applied VALUES ($1, $2)', [messages[0].body, name]);
      if (freezes) freeze(partition);
      await tx.query('UPDATE offsets SET next = $2 WHERE partition = $1', [partition, next + 1]);
    });
    next++;
  }
}

const orders = new Partitions(client, 'orders', { count, ttlMs: 4000 });
orders.on('exited', ({ partition, error }) =>
  say(`stops on partition ${partition} with ${(error as Error).name}`),
);
await orders.run(consume);
await pool.end();
say('has handed over, and leaves');
