// Node.js can neither read nor set an access control list, so GNU coreutils do both.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { FileHandle } from 'node:fs/promises';
import { text } from 'node:stream/consumers';
import { ignoring } from './disk';

/** The new content of a file, before it replaces the old. */
export interface Draft {
  readonly path: string;
  readonly handle: FileHandle;
}

const unlessUnavailable = ignoring('ENOENT', 'EACCES', 'ERR_ACCESS_DENIED');

/**
 * Runs one of the system's own programs, with no shell, and resolves to its output if it succeeds.
 * It has `file` as its descriptor 3.
 */
async function run(program: string, args: string[], file?: FileHandle) {
  const child = spawn(program, args, {
    env: { LC_ALL: 'C' },
    stdio: ['ignore', 'pipe', 'ignore', file?.fd ?? 'ignore'],
  });
  const [output] = await Promise.all([child.stdout && text(child.stdout), once(child, 'close')]);
  return child.exitCode === 0 ? (output ?? '') : undefined;
}

/** How many of the paths have a list, or undefined where this system cannot tell. */
export async function countAcls(paths: string[]): Promise<number | undefined> {
  if (process.platform !== 'linux') return 0;
  // GNU's ls puts a plus after the mode. BusyBox's does not, and fails on the long option.
  const args = ['-ldn', '--quoting-style=escape', '--', ...paths];
  const listing = await run('/bin/ls', args).catch(unlessUnavailable);
  return listing?.split('\n').filter((line) => /^\S{10}\+/.test(line)).length;
}

/** Gives `draft` the list of `file`, or none where that has none. Resolves to whether it could. */
export async function copyAcl(file: string, draft: Draft): Promise<boolean> {
  // By its descriptor: given a path that a successor has just removed, cp would make an empty file.
  const args = ['--attributes-only', '--preserve=mode', '--', file, '/proc/self/fd/3'];
  if ((await run('/bin/cp', args, draft.handle).catch(unlessUnavailable)) === undefined)
    return false;
  // A cp that was built without support for lists succeeds too.
  const count = await countAcls([file, draft.path]);
  return count === 0 || count === 2;
}
