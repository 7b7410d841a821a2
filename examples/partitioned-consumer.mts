// Workers share the partitions of a stream of messages in PostgreSQL, with a fenced offset for each.
// One is frozen, one is killed and one joins. Nothing in the schema prevents a message from being
// applied twice, and yet each is applied exactly once. The workers' code is in parts/consumer.mts.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { Pool } from 'pg';
import { startEtcd, startScript, until, type Child } from '../spec/support/index.js';
import { startPostgres } from '../spec/support/servers/postgres.js';

const PARTITIONS = 6;

const [etcd, postgres] = await Promise.all([startEtcd(), startPostgres()]);
const pool = new Pool(postgres.config);
await pool.query(`
  CREATE TABLE offsets AS SELECT generate_series(0, ${PARTITIONS - 1}) AS partition, 0 AS next;
  CREATE TABLE messages (partition int, position int, body text);
  CREATE TABLE applied (body text, worker text);
`);

let producing = true;
async function produce() {
  for (let position = 0; producing; position++) {
    await pool.query(
      `INSERT INTO messages SELECT partition, $1::int, partition || '-' || $1::int FROM offsets`,
      [position],
    );
    await sleep(100);
  }
}

function startWorker(name: string) {
  const job = { name, hosts: etcd.hosts, database: postgres.config, count: PARTITIONS };
  const script = join(import.meta.dirname, 'parts/consumer.mts');
  const worker = startScript(script, [JSON.stringify(job)]);
  worker.process.stdout.pipe(process.stdout, { end: false });
  return worker;
}

/** Waits until every message that has been produced by now has been applied. */
async function caughtUp() {
  const { rows } = await pool.query('SELECT max(position) AS last FROM messages');
  const behind = () => pool.query('SELECT FROM offsets WHERE next <= $1', [rows[0].last]);
  await until(async () => (await behind()).rowCount === 0, { timeoutMs: 60_000 });
}

async function atWork(...workers: Child[]) {
  for (const worker of workers) await worker.line('takes partition');
}

const produced = produce();
const [a, b, c] = [startWorker('A'), startWorker('B'), startWorker('C')];
await atWork(a, b, c);

a.signal('SIGUSR2');
await a.line('FREEZES');
await caughtUp();
a.thaw();
await a.line('WAKES');
await atWork(a);
await a.ready(() => /stops on partition \d+ with LockLostError/.test(a.output));

console.log('B  is KILLED');
await b.kill();
const d = startWorker('D');
await atWork(d);

producing = false;
await produced;
await caughtUp();
for (const worker of [a, c, d]) {
  worker.signal('SIGTERM');
  await worker.succeeded();
}

const { rows } = await pool.query(`
  SELECT count(*)::int AS messages,
    count(*) FILTER (WHERE times = 0)::int AS skipped, count(*) FILTER (WHERE times > 1)::int AS repeated
  FROM (SELECT count(worker) AS times FROM messages LEFT JOIN applied USING (body) GROUP BY body) AS each
`);
const { messages, skipped, repeated } = rows[0];
console.log(`Of ${messages} messages, ${skipped} were skipped and ${repeated} were applied twice`);
assert.ok(messages > 0);
assert.deepEqual({ skipped, repeated }, { skipped: 0, repeated: 0 });

await pool.end();
await Promise.all([etcd.stop(), postgres.stop()]);
