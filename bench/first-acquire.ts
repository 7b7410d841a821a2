// From the start of a new process to its first grant.
import { run } from '../spec/support';
import { median, printTable, withEtcd } from './support';

/** Each takes a lock, and calls `entered`. They are plain JavaScript, so that nothing is compiled. */
const FIRST_ACQUIRES = {
  'etcd-fenced-lock': `const { Lock, LockClient } = require('etcd-fenced-lock'); loaded();
    new Lock(new LockClient({ hosts }), 'first').withLock(entered).then(exit);`,
  'etcd3 lock': `const { Etcd3 } = require('etcd3'); loaded();
    new Etcd3({ hosts }).lock('first').do(entered).then(exit);`,
};
const PRELUDE = `const hosts = process.argv[1], start = performance.now(), exit = () => process.exit();
  const loaded = () => console.log(performance.now() - start), entered = loaded;`;

export function firstAcquire(): Promise<void> {
  return withEtcd({}, async (etcd) => {
    const runs = Object.entries(FIRST_ACQUIRES).map(([name, script]) => ({
      name,
      script: PRELUDE + script,
      marks: [] as number[][],
    }));
    for (let round = 0; round < 11; round++) {
      for (const { script, marks } of runs) {
        const output = await run(process.execPath, ['-e', script, etcd.hosts[0]!]);
        marks.push(output.split('\n').map(Number));
      }
    }
    printTable('The first acquire of a new process', [
      ['', 'ms to load', 'ms more to the grant'],
      ...runs.map(({ name, marks }) => [
        name,
        median(marks.map(([loaded]) => loaded!)),
        median(marks.map(([loaded, entered]) => entered! - loaded!)),
      ]),
    ]);
  });
}
