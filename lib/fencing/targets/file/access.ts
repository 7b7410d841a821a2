import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { Stats } from 'node:fs';
import { stat, type FileHandle } from 'node:fs/promises';
import { dirname } from 'node:path';
import { text } from 'node:stream/consumers';
import { quote } from '../../../errors';
import { TargetUnsupportedError } from '../../errors';
import { ignoring } from './disk';

const GROUP = 0o070;
const OTHERS = 0o007;
const SET_ID = 0o6000;

/** Runs one of the system's own programs, with no shell. It has `file` as its descriptor 3. */
async function run(program: string, args: string[], file?: FileHandle) {
  const child = spawn(program, args, {
    env: { LC_ALL: 'C' },
    stdio: ['ignore', 'pipe', 'ignore', file?.fd ?? 'ignore'],
  });
  const [output] = await Promise.all([child.stdout && text(child.stdout), once(child, 'close')]);
  return { output: output ?? '', succeeded: child.exitCode === 0 };
}

/**
 * Node.js cannot read an access control list, but `ls` puts a plus after the mode of a file that
 * has one.
 */
async function anyHasAcl(paths: string[]): Promise<boolean> {
  if (process.platform !== 'linux') return false;
  const listing = await run('/bin/ls', ['-ldnq', '--', ...paths]).catch(
    ignoring('ENOENT', 'ERR_ACCESS_DENIED'),
  );
  return /^\S{10}\+/m.test(listing?.output ?? '');
}

/** Gives `draft` the list of `file`, or none where that has none. */
async function copyAcl(file: string, draft: FileHandle): Promise<void> {
  // By its descriptor: given a path that a successor has just removed, cp would make an empty file.
  const args = ['--attributes-only', '--preserve=mode', '--', file, '/proc/self/fd/3'];
  if ((await run('/bin/cp', args, draft)).succeeded) return;
  throw new TargetUnsupportedError(
    `The access control list of ${quote(file)} could not be copied, so nothing was written. That ` +
      "takes GNU coreutils' /bin/cp, /proc, and permission to read the file.",
  );
}

/**
 * The mode of `file`, less what would pass to other people because `draft` has another owner or
 * group.
 */
function modeFor(draft: Stats, file: Stats): number {
  if (draft.gid === file.gid) return draft.uid === file.uid ? file.mode : file.mode & ~SET_ID;
  const common = (file.mode >> 3) & file.mode & OTHERS;
  return (file.mode & ~(SET_ID | GROUP | OTHERS)) | (common << 3) | common;
}

/** Changes with the access control list of the file, and with the one that its drafts inherit. */
function versionOf(file: Stats, fence: Stats | undefined): string {
  return [file.ino, file.ctimeMs, file.mode, fence?.ctimeMs].join();
}

/** Who may use one file. A write replaces the file by a draft, which must let in no one else. */
export class FileAccess {
  /** The version that the last write left, where that had no list. It saves running `ls` again. */
  #withoutAcl: string | undefined;

  /**
   * Gives a draft the owner, group, mode and access control list of the file, as far as this process
   * may. Resolves to the function to call once the draft has replaced the file.
   */
  async copy(
    file: { path: string; stats: Stats },
    draft: { path: string; handle: FileHandle },
  ): Promise<() => Promise<void>> {
    const { handle } = draft;
    const { uid, gid } = file.stats;
    await handle
      .chown(uid, gid)
      .catch(() => handle.chown(-1, gid))
      .catch(ignoring('EPERM', 'EINVAL'));
    const mode = modeFor(await handle.stat(), file.stats);

    const workspace = dirname(draft.path);
    const fence = await stat(dirname(workspace)).catch(ignoring('ENOENT'));
    // The group's bits cap every entry of a list, so where they are clear, no list has any effect.
    const mayHaveAcl = (mode & GROUP) !== 0 && versionOf(file.stats, fence) !== this.#withoutAcl;
    // The draft may have inherited a list from its directory.
    const hasAcl = mayHaveAcl && (await anyHasAcl([file.path, workspace]));
    if (hasAcl) await copyAcl(file.path, handle);
    await handle.chmod(mode);

    return async () => {
      const left = hasAcl ? undefined : await handle.stat().catch(() => undefined);
      this.#withoutAcl = left?.mode === mode ? versionOf(left, fence) : undefined;
    };
  }
}
