// Three replicas share a billing schedule on PostgreSQL. All of them are killed half way through a
// run, just after a charge and before its checkpoint. A new replica finds the run still owed,
// resumes from the checkpoint, and every customer is charged exactly once.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { LockClient } from 'etcd-fenced-lock';
import { Pool } from 'pg';
import { startEtcd, startScript, until } from '../spec/support/index.js';
import { startPostgres } from '../spec/support/servers/postgres.js';

const CUSTOMERS = 100;
const KILLED_AT = 45;

const [etcd, postgres] = await Promise.all([startEtcd(), startPostgres()]);
const pool = new Pool(postgres.config);
await pool.query(`
  CREATE TABLE customers AS SELECT generate_series(1, ${CUSTOMERS}) AS id, ''::text AS billed_for;
  CREATE TABLE charges (run text, customer int, replica text);
`);

function startReplica(name: string, hangAt?: number) {
  const job = { name, hosts: etcd.hosts, database: postgres.config, hangAt };
  const replica = startScript(join(import.meta.dirname, 'parts/biller.mts'), [JSON.stringify(job)]);
  replica.process.stdout.pipe(process.stdout, { end: false });
  return replica;
}

const replicas = ['A', 'B', 'C'].map((name) => startReplica(name, KILLED_AT));
await Promise.any(replicas.map((replica) => replica.line('has charged')));
await Promise.all(replicas.map((replica) => replica.kill()));
console.log('A, B and C are KILLED');

const successor = startReplica('D');
await successor.line('is done');
assert.match(successor.output, /attempt 2, after customer 40/);

// The record of the run follows the end of its job.
const client = new LockClient({ hosts: etcd.hosts });
const run = await until(async () => {
  for await (const each of client.runs('billing')) {
    if (each.state === 'succeeded' && each.attempts === 2) return each;
  }
});
successor.process.kill('SIGTERM');
await successor.succeeded();

const { rows } = await pool.query(
  `SELECT count(*)::int AS charges, count(DISTINCT customer)::int AS customers,
     count(*) FILTER (WHERE replica = 'D')::int AS "byD"
   FROM charges WHERE run = $1`,
  [run.id],
);
console.log(`In run ${run.id}, ${rows[0].customers} customers have ${rows[0].charges} charges`);
assert.deepEqual(rows, [{ charges: CUSTOMERS, customers: CUSTOMERS, byD: CUSTOMERS - KILLED_AT }]);

await Promise.all([client.close(), pool.end()]);
await Promise.all([etcd.stop(), postgres.stop()]);
