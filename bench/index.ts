// `npm run bench` runs the comparison with the peers. `npm run bench -- NAME…` runs those parts.
import { cpus } from 'node:os';
import { join } from 'node:path';
import { ROOT } from '../spec/support';
import { auth } from './auth';
import { drawChart } from './chart';
import { cli } from './cli';
import { cycles } from './cycles';
import { firstAcquire } from './first-acquire';
import { drain, history, holds, names, overload, waiters } from './growth';
import { handOver } from './hand-over';
import { http } from './http';
import { mixed } from './mixed';
import { partitions } from './partitions';
import { primitives } from './primitives';
import { progress } from './progress';
import { withEtcd } from './support';
import { targetParts } from './targets';
import { tries } from './tries';

const PARTS: Record<string, () => Promise<unknown>> = {
  cycles: () => cycles(1, { newNames: true }),
  'cycles-3': () => cycles(3, { newNames: true }),
  'cycles-reused': () => cycles(1, { workerCounts: [256] }),
  'hand-over': () => handOver(1),
  'hand-over-3': () => handOver(3),
  async chart() {
    const title = 'Lock and unlock cycles a second, 256 workers, new names, three members';
    drawChart(
      join(ROOT, 'docs/performance.svg'),
      title,
      (await cycles(3, { newNames: true }))[256]!,
    );
  },
  mixed,
  tries,
  first: firstAcquire,
  auth,
  holds: () => holds(100_000),
  'holds-short-ttl': () => holds(100_000, { ttlMs: 5000 }),
  'holds-auth': () => holds(100_000, { auth: true }),
  'holds-million': () => holds(1_000_000),
  drain,
  waiters,
  history,
  names,
  overload,
  http,
  cli,
  partitions,
  progress,
  ...targetParts,
  async primitives() {
    await primitives(2);
    await primitives(200);
  },
};

async function main(asked: string[]): Promise<void> {
  const unknown = asked.filter((name) => !Object.hasOwn(PARTS, name));
  if (unknown.length > 0) {
    throw new Error(`No such part: ${unknown.join(', ')}. Try ${Object.keys(PARTS).join(', ')}.`);
  }
  const version = await withEtcd({}, (etcd) => etcd.version());
  console.log(
    `${cpus().length} × ${cpus()[0]?.model}, Node.js ${process.version}, etcd ${version}`,
  );
  for (const name of asked) await PARTS[name]!();
}

const asked = process.argv.slice(2);
void main(asked.length > 0 ? asked : ['cycles', 'hand-over', 'cycles-3', 'hand-over-3']);
