import { cpSync, mkdirSync, readdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { dirname, join, posix } from 'node:path';
import ts from 'typescript';
import { ROOT, run, tempDir } from '../support';

export const manifest = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));

/** What users import, such as `etcd-fenced-lock/redis`, and the built file behind each. */
export const entryPoints = Object.entries<string>(manifest.exports)
  // The heartbeat thread's file is an entry point for bundlers, and exports nothing.
  .filter(([subpath, file]) => file.endsWith('.js') && subpath !== './heartbeat')
  .map(([subpath, file]) => ({ name: posix.join(manifest.name, subpath), file }));

const GENERATED = ['.git', '.cache', 'coverage', 'dist', 'node_modules'];

/** A directory outside the checkout, where nothing can be found by looking upwards. */
export class Project {
  readonly #dir = tempDir();
  readonly path = this.#dir.path;

  /** What a fresh clone has, uncommitted changes included. */
  static copyOfCheckout(): Project {
    const copy = new Project();
    for (const entry of readdirSync(ROOT).filter((name) => !GENERATED.includes(name))) {
      cpSync(join(ROOT, entry), join(copy.path, entry), { recursive: true });
    }
    return copy;
  }

  /** A user's new CommonJS project, after `npm install ...packages`. */
  static async installing(...packages: string[]): Promise<Project> {
    const project = new Project();
    project.write('package.json', '{ "private": true }');
    await project.run('npm', 'install', '--prefer-offline', '--no-audit', '--no-fund', ...packages);
    return project;
  }

  /** Links a folder of the checkout to the same place here. */
  borrow(folder: string): void {
    mkdirSync(dirname(join(this.path, folder)), { recursive: true });
    symlinkSync(join(ROOT, folder), join(this.path, folder));
  }

  write(file: string, text: string): void {
    mkdirSync(dirname(join(this.path, file)), { recursive: true });
    writeFileSync(join(this.path, file), text);
  }

  run(command: string, ...args: string[]): Promise<string> {
    // Inside a git hook, these would point git back at the checkout.
    const env = { GIT_DIR: undefined, GIT_WORK_TREE: undefined, GIT_INDEX_FILE: undefined };
    return run(command, args, { cwd: this.path, env });
  }

  /** Runs examples/quick-start.mts on plain Node.js, with `hosts` in place of its own server. */
  runQuickStart(hosts: string[]): Promise<string> {
    const source = readFileSync(join(ROOT, 'examples/quick-start.mts'), 'utf8');
    const compilerOptions = { module: ts.ModuleKind.ESNext, target: ts.ScriptTarget.ES2022 };
    this.write('examples/quick-start.mjs', ts.transpile(source, compilerOptions));
    this.write(
      'spec/support/index.js',
      `exports.startEtcd = () => ({ hosts: ${JSON.stringify(hosts)}, stop() {} });
       exports.tempDir = () => ({ path: __dirname });`,
    );
    return this.run(process.execPath, 'examples/quick-start.mjs');
  }

  remove(): void {
    this.#dir.remove();
  }
}
