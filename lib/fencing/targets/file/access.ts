import type { Stats } from 'node:fs';
import { stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { quote } from '../../../errors';
import { TargetUnsupportedError } from '../../errors';
import { copyAcl, countAcls, type Draft } from './acl';
import { copyOwner, ignoring } from './disk';

const GROUP = 0o070;
const OTHERS = 0o007;
const SET_ID = 0o6000;
const OWNER_ONLY = 0o600;

function aclNotKept(file: string, { mode }: Stats, problem: string): TargetUnsupportedError {
  return new TargetUnsupportedError(
    `Nothing was written to ${quote(file)}, since replacing it could let more people use it: ` +
      `${problem}. Or, to give it a mode in place of any list, use ` +
      `fileTarget(path, { mode: 0o${(mode & 0o777).toString(8)} }).`,
  );
}

const CANNOT_READ =
  'this system cannot tell whether it has an access control list. Install GNU coreutils, as with ' +
  '"apk add coreutils", and let this process run /bin/ls';
const CANNOT_COPY =
  "its access control list could not be copied. That takes GNU coreutils' /bin/cp, /proc, " +
  "permission to read the file, and membership of the file's group";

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
  readonly #givenMode: number | undefined;
  /** The version that the last write left, where that had no list. It saves running `ls` again. */
  #withoutAcl: string | undefined;

  constructor(givenMode: number | undefined) {
    this.#givenMode = givenMode;
  }

  /** The mode to create a draft with, or undefined for that of any new file. */
  async modeOfDraft(file: string): Promise<number | undefined> {
    if (this.#givenMode !== undefined) return OWNER_ONLY;
    if (await stat(file).catch(ignoring('ENOENT'))) return OWNER_ONLY;
    // Where lists cannot be read, the next write would have to refuse a file that its group may use.
    return (await countAcls([dirname(file)])) === undefined ? OWNER_ONLY : undefined;
  }

  /**
   * Gives a draft the owner, group, mode and access control list of the file, as far as this process
   * may. Resolves to the function to call once the draft has replaced the file.
   */
  async grant(file: string, draft: Draft): Promise<(() => Promise<void>) | undefined> {
    const stats = await stat(file).catch(ignoring('ENOENT'));
    if (stats) await copyOwner(stats, draft.handle);
    if (this.#givenMode === undefined) return stats && this.#copyRights(file, stats, draft);
    await draft.handle.chmod(this.#givenMode);
    return undefined;
  }

  async #copyRights(file: string, stats: Stats, draft: Draft): Promise<() => Promise<void>> {
    const { handle } = draft;
    const drafted = await handle.stat();
    const mode = modeFor(drafted, stats);
    const fence = await stat(dirname(dirname(draft.path))).catch(ignoring('ENOENT'));
    // Linux ignores the list of a file whose group bits are clear.
    const mayHaveAcl = (stats.mode & GROUP) !== 0 && versionOf(stats, fence) !== this.#withoutAcl;
    // The draft may have inherited a list from its directory.
    const acls = mayHaveAcl ? await countAcls([file, draft.path]) : 0;
    if (acls === undefined) throw aclNotKept(file, stats, CANNOT_READ);
    // A list has an entry for the file's group, which must not pass to another group.
    if (acls > 0 && !(drafted.gid === stats.gid && (await copyAcl(file, draft)))) {
      throw aclNotKept(file, stats, CANNOT_COPY);
    }
    await handle.chmod(mode);

    return async () => {
      const left = acls > 0 ? undefined : await handle.stat().catch(() => undefined);
      this.#withoutAcl = left?.mode === mode ? versionOf(left, fence) : undefined;
    };
  }
}
