// A replica of nightly-billing.mts.
import { once } from 'node:events';
import { FencedWriter, type Hold, LockClient, Schedule, type ScheduledRun } from 'etcd-fenced-lock';
import { postgresTarget } from 'etcd-fenced-lock/postgres';
import { Pool } from 'pg';

const { name, hosts, database, hangAt } = JSON.parse(process.argv[2] ?? '');
const say = (text: string) => console.log(`${name}  ${text}`);
const client = new LockClient({ hosts, holder: name });
const pool = new Pool(database);

/** The checkpoint is the last customer who is known to be done. */
async function bill(hold: Hold, run: ScheduledRun<number>) {
  const db = await FencedWriter.open(hold, postgresTarget(pool));
  const after = run.checkpoint ?? 0;
  say(`starts run ${run.id}, attempt ${run.attempt}, after customer ${after}`);
  const { rows } = await pool.query('SELECT id FROM customers WHERE id > $1 ORDER BY id', [after]);

  for (const { id } of rows) {
    hold.signal.throwIfAborted();
    // Customers since the last checkpoint are met again. So the transaction that charges one also
    // notes that, and looks for the note first.
    await db.write(async (tx) => {
      const note = 'UPDATE customers SET billed_for = $1 WHERE id = $2 AND billed_for <> $1';
      if ((await tx.query(note, [run.id, id])).rowCount === 0) return;
      await tx.query('INSERT INTO charges VALUES ($1, $2, $3)', [run.id, id, name]);
    });
    if (id === hangAt) {
      say(`has charged customer ${id}, and has not saved that`);
      await once(hold.signal, 'abort');
    }
    if (id % 10 === 0) await run.save(id);
  }
  say('is done');
}

const shutdown = new AbortController();
process.once('SIGTERM', () => shutdown.abort());

// A night passes every five seconds here. For 02:00, the expression is '0 2 * * *'.
const options = { cron: '*/5 * * * * *', ttlMs: 5000, backoffMs: 500 };
await new Schedule(client, 'billing', options).run(bill, { signal: shutdown.signal });
await Promise.all([client.close(), pool.end()]);
