// Three workers elect a leader, and are stopped with SIGTERM as in a deployment. The leader saves
// its place and resigns, so the next carries on at once. Their code is in parts/leader-worker.mts.
import assert from 'node:assert/strict';
import { join } from 'node:path';
import { Election, LockClient } from 'etcd-fenced-lock';
import { startEtcd, startScript, tempDir, type Child } from '../spec/support/index.js';

const etcd = await startEtcd();
const script = join(import.meta.dirname, 'parts/leader-worker.mts');
const file = join(tempDir().path, 'count.txt');
const start = (name: string) => startScript(script, [name, etcd.hosts.join(), file]);

const client = new LockClient({ hosts: etcd.hosts });
const election = new Election(client, 'counter');

/** Prints the worker's next line with that word, and returns the last number in it. */
async function hear(worker: Child, word: string) {
  const line = await worker.line(word);
  console.log(line);
  return line.match(/\d+/g)?.at(-1);
}

async function terminate(worker: Child, lastWord: string) {
  worker.signal('SIGTERM');
  await worker.succeeded();
  return hear(worker, lastWord);
}

const a = start('A');
await hear(a, 'leads');
const b = start('B');
await hear(b, 'stands by');
const c = start('C');
await hear(c, 'stands by');
assert.equal((await election.leader())?.value, 'A');

const saved = await terminate(a, 'resigns');
assert.equal(await hear(b, 'leads'), saved, 'B carries on where A stopped');
assert.equal((await election.leader())?.value, 'B');

await terminate(c, 'withdraws');
await terminate(b, 'resigns');
assert.equal(await election.leader(), null);

await client.close();
await etcd.stop();
