// `npm run wakes`: see docs/verification.md.
import { parseArgs } from 'node:util';
import { printTable } from '../../bench/support/report';
import { ROOT, startEtcd } from '../../spec/support';
import { numberOf } from '../options';
import { MEMBERS } from '../plan';
import { WAYS } from './holders';
import { loadLibrary } from './library';
import { type Outcome, wake } from './wake';

const USAGE = `npm run wakes -- [--wakes N] [--clusters N] [--ttl SECONDS] [--library FOLDER]

  --wakes N         how many times to freeze a leader and wake it (default: 50)
  --clusters N      how many clusters to run side by side (default: 5)
  --ttl SECONDS     the TTL of the holds, from 2 to 99 (default: 10)
  --library FOLDER  the built package whose holds to count (default: this one)`;

function readOptions() {
  const { values } = parseArgs({
    options: {
      wakes: { type: 'string', default: '50' },
      clusters: { type: 'string', default: '5' },
      ttl: { type: 'string', default: '10' },
      library: { type: 'string', default: ROOT },
      help: { type: 'boolean' },
    },
  });
  return {
    ...values,
    wakes: numberOf('wakes', values.wakes, /^[1-9]\d{0,4}$/),
    clusters: numberOf('clusters', values.clusters, /^[1-9]\d?$/),
    ttlMs: 1000 * numberOf('ttl', values.ttl, /^([2-9]|[1-9]\d)$/),
  };
}

function printLosses(title: string, wakes: Outcome[][]): void {
  const rows = Object.keys(WAYS).map((way) => {
    const own = wakes.map((outcomes) => outcomes.filter((outcome) => outcome.way === way));
    const lost = own.flat().filter(({ loss }) => loss);
    const early = lost.filter(({ early }) => early).length;
    const hit = own.filter((outcomes) => outcomes.some(({ loss }) => loss)).length;
    return [way, own.flat().length, early, lost.length - early, hit].map(String);
  });
  const columns = ['', 'holds', 'lost in the freeze', 'lost at the wake', 'wakes with a loss'];
  printTable(title, [columns, ...rows]);
}

async function main(): Promise<void> {
  const { wakes, clusters, ttlMs, library: folder, help } = readOptions();
  if (help) return console.log(USAGE);
  const library = loadLibrary(folder);
  const results: Outcome[][] = [];
  let [begun, version] = [0, ''];

  async function runCluster(): Promise<void> {
    const etcd = await startEtcd({ members: MEMBERS });
    try {
      version = await etcd.version();
      while (begun < wakes) {
        const outcomes = await wake(etcd, library, ++begun, ttlMs);
        const losses = outcomes.flatMap(({ way, loss }) => (loss ? [`${way} ${loss}`] : []));
        console.log(`Wake ${results.push(outcomes)}: ${losses.join(', ') || 'no loss'}`);
      }
    } finally {
      await etcd.stop();
    }
  }

  await Promise.all(Array.from({ length: Math.min(clusters, wakes) }, runCluster));
  printLosses(
    `${wakes} wakes of a leader of etcd ${version}, at a TTL of ${ttlMs / 1000} s`,
    results,
  );
}

main().catch((error: Error) => {
  console.error(`${error.message}\n\n${USAGE}`);
  process.exit(2); // The other clusters and their holders would go on.
});
