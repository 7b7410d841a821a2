// Runs the specs of the targets on other releases of their drivers and ORMs: the
// oldest that package.json allows, and the newest of each major version. It takes Node.js 22, as the
// newest drivers do. Arguments choose some, as in `node scripts/store-peers.mjs ioredis storage@9`.
import { spawnSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readFileSync, rmSync, symlinkSync } from 'node:fs';
import { writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join, resolve } from 'node:path';

const DRIVERS = [
  { name: '@aws-sdk/client-s3', specs: ['s3'] },
  { name: '@azure/storage-blob', specs: ['azure'] },
  { name: '@google-cloud/storage', specs: ['gcs'] },
  { name: 'ioredis', specs: ['redis', 'redis-cluster'], grep: 'ioredis' },
  { name: 'redis', specs: ['redis', 'redis-cluster'], grep: 'node-redis' },
  // The newest pg-pool waits for ever for an early pg 8 to end a connection that is closed already.
  {
    name: 'pg',
    specs: ['postgres', 'kysely'],
    grep: 'postgres',
    also: (v) => (v === '8' ? [] : ['pg-pool@3.1.1']),
  },
  { name: 'mysql2', specs: ['mysql'] },
  {
    name: 'postgres',
    specs: ['postgres-js'],
    also: (v) => [`postgres3@npm:postgres@${v}`],
    grep: 'postgres.js 3',
  },
  {
    name: '@prisma/client',
    specs: ['prisma'],
    also: (v) =>
      ['prisma', '@prisma/adapter-pg', '@prisma/adapter-mariadb'].map((each) => `${each}@${v}`),
  },
  { name: 'drizzle-orm', specs: ['drizzle'] },
  ...['kysely', 'knex', 'typeorm', 'sequelize'].map((name) => ({ name, specs: [name] })),
];

const readJson = (path) => JSON.parse(readFileSync(path, 'utf8'));
const { peerDependencies } = readJson('package.json');

/** From a range such as `^7.1.0 || ^8.0.0`, gives 7.1.0, 7 and 8. */
function versionsOf(name) {
  const lowest = peerDependencies[name].match(/\d+\.\d+\.\d+/g);
  if (!lowest) throw new Error(`The range of ${name} must list its major versions.`);
  return [lowest[0], ...lowest.map((version) => version.split('.')[0])];
}

/** Runs in a copy of the project that has this one driver, and finds every other package above it. */
function passes({ name, specs, grep = '', also = () => [] }, version) {
  const root = mkdtempSync(join(tmpdir(), 'peers-'));
  const cwd = join(root, 'project');
  const succeeds = (program, ...args) =>
    spawnSync(program, args, { cwd, stdio: 'inherit' }).status === 0;
  try {
    for (const path of ['lib', 'spec', 'docs', 'tsconfig.json', '.mocharc.json']) {
      cpSync(path, join(cwd, path), { recursive: true });
    }
    writeFileSync(join(cwd, 'package.json'), '{}');
    symlinkSync(resolve('node_modules'), join(root, 'node_modules'));
    symlinkSync(resolve('.cache'), join(cwd, '.cache'));
    const flags = ['--ignore-scripts', '--no-audit', '--no-fund', '--loglevel=error'];
    if (!succeeds('npm', 'install', ...flags, `${name}@${version}`, ...also(version))) return false;
    console.log(`${name} ${readJson(join(cwd, 'node_modules', name, 'package.json')).version}`);
    const files = specs.map((spec) => `spec/fencing/targets/${spec}.spec.ts`);
    const mocha = resolve('node_modules/.bin/mocha');
    return succeeds(
      process.execPath,
      mocha,
      '--exit',
      '-R',
      'dot',
      '--grep',
      grep || '.',
      ...files,
    );
  } finally {
    rmSync(root, { recursive: true, force: true });
  }
}

mkdirSync('.cache', { recursive: true });
const wanted = process.argv.slice(2);
const results = DRIVERS.flatMap((driver) =>
  versionsOf(driver.name)
    .map((version) => ({ version, release: `${driver.name}@${version}` }))
    .filter(({ release }) => wanted.length === 0 || wanted.some((word) => release.includes(word)))
    .map(({ version, release }) => ({ release, passed: passes(driver, version) })),
);
console.table(results);
if (results.length === 0 || results.some(({ passed }) => !passed)) process.exitCode = 1;
