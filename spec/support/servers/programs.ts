import { existsSync, mkdirSync, readdirSync, realpathSync, rmSync, symlinkSync } from 'node:fs';
import { randomUUID } from 'node:crypto';
import { delimiter, join } from 'node:path';
import { Child, type ChildOptions, run } from '../child';

export const CACHE = join(__dirname, '../../../.cache');

/** A program is not on this machine and could not be fetched. The message says what to install. */
export class NotInstalledError extends Error {
  override name = 'NotInstalledError';
}

/** The packages that carry a program. Give programs of one product the same lists. */
export interface Packages {
  debian?: string[];
  conda?: string[];
}

export interface Program {
  path: string;
  /** What stands for `/` in the paths of Debian's packages, or the conda prefix, or else `/`. */
  root: string;
  /** What it needs in its environment to find its shared libraries. */
  env: NodeJS.ProcessEnv;
  start(args: string[], options?: ChildOptions): Child;
  run(args: string[], options?: ChildOptions): Promise<string>;
}

export function programAt(path: string, root = '/', env: NodeJS.ProcessEnv = {}): Program {
  const withEnv = (options?: ChildOptions) => ({ ...options, env: { ...env, ...options?.env } });
  return {
    path,
    root,
    env,
    start: (args, options) => new Child(path, args, withEnv(options)),
    run: (args, options) => run(path, args, withEnv(options)),
  };
}

const firstIn = (dirs: string[], name: string) =>
  dirs.map((dir) => join(dir, name)).find((path) => existsSync(path));
const onPath = (name: string) => firstIn(process.env.PATH?.split(delimiter) ?? [], name);
const inside = (dir: string) =>
  existsSync(dir) ? readdirSync(dir).map((name) => join(dir, name)) : [];

/**
 * A program from PATH, else from Debian's or conda-forge's packages, unpacked into `.cache/`. One that
 * `accept` turns down is passed over.
 */
export async function findProgram(
  name: string,
  { debian, conda }: Packages,
  accept: (program: Program) => Promise<boolean> | boolean = () => true,
): Promise<Program> {
  const installed = onPath(name);
  if (installed && (await accept(programAt(installed)))) return programAt(installed);

  const sources = [
    { kind: 'debian', packages: debian, tool: 'apt-get', install: unpackDebian },
    { kind: 'conda', packages: conda, tool: 'micromamba', install: createCondaPrefix },
  ];
  const failures: unknown[] = [];
  for (const { kind, packages, tool, install } of sources) {
    if (!packages) continue;
    const link = join(CACHE, [kind, ...packages].join('_'));
    if (!existsSync(link) && onPath(tool)) {
      await publish(link, (dir) => install(dir, packages)).catch((error) => failures.push(error));
    }
    const program = existsSync(link) && unpacked(realpathSync(link), name);
    if (program && (await accept(program))) return program;
  }
  const ways = [
    debian && `apt install ${debian.join(' ')}`,
    conda && `micromamba install -c conda-forge ${conda.join(' ')}`,
  ];
  throw new NotInstalledError(
    `${name} is not on PATH and could not be fetched: ${ways.filter(Boolean).join(', or ')}`,
    { cause: failures[0] },
  );
}

/** Racing processes each fill a directory of their own, and the first to link to it wins. */
export async function publish(
  link: string,
  fill: (dir: string) => Promise<unknown>,
): Promise<void> {
  mkdirSync(CACHE, { recursive: true });
  const name = randomUUID();
  const dir = join(realpathSync(CACHE), name);
  try {
    await fill(dir);
    symlinkSync(name, link);
  } catch (error) {
    rmSync(dir, { recursive: true, force: true });
    if (!existsSync(link)) throw error;
  }
}

function unpacked(root: string, name: string): Program | undefined {
  const versioned = inside(join(root, 'usr/lib')).flatMap((product) =>
    /postgresql$|go-/.test(product) ? [product, ...inside(product)] : [],
  );
  const prefixes = [...versioned, join(root, 'usr'), root];
  const path = firstIn(
    prefixes.flatMap((prefix) => [join(prefix, 'bin'), join(prefix, 'sbin')]),
    name,
  );
  const libraries = [...inside(join(root, 'usr/lib')), ...inside(join(root, 'lib'))].filter((dir) =>
    dir.includes('-linux-gnu'),
  );
  const env = libraries.length > 0 ? { LD_LIBRARY_PATH: libraries.join(delimiter) } : {};
  return path ? programAt(path, root, env) : undefined;
}

/** Unpacks packages, and the dependencies that this machine lacks. It needs no root. */
async function unpackDebian(dir: string, packages: string[]): Promise<void> {
  const work = join(dir, 'apt');
  for (const part of ['archives', 'lists']) {
    mkdirSync(join(work, part, 'partial'), { recursive: true });
  }
  const apt = (...args: string[]) =>
    run('apt-get', ['-qy', '-o', 'Debug::NoLocking=1', '-o', `Dir::Cache=${work}`, ...args]);
  const download = ['install', '--download-only', '--reinstall', '--no-install-recommends'];
  try {
    await apt(...download, ...packages);
  } catch {
    // The machine's package lists are missing or stale, and only root may refresh those.
    const ownLists = ['-o', `Dir::State::Lists=${join(work, 'lists')}`];
    await apt(...ownLists, 'update').catch(() => {}); // One dead source need not be ours.
    await apt(...ownLists, ...download, ...packages);
  }
  for (const file of inside(join(work, 'archives'))) {
    if (file.endsWith('.deb')) await run('dpkg', ['-x', file, dir]);
  }
  rmSync(work, { recursive: true });
}

function createCondaPrefix(dir: string, packages: string[]): Promise<string> {
  const args = ['create', '-qy', '-p', dir, '--override-channels', '-c', 'conda-forge'];
  return run('micromamba', [...args, ...packages], {
    env: { MAMBA_ROOT_PREFIX: join(CACHE, 'micromamba') },
  });
}
