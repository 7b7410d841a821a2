import { open, readFile, readlink, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { checkNumber, checkOptions, checkText } from '../../../arguments';
import { quote, WriteUnknownError } from '../../../errors';
import { chunksOf, type Content } from '../../content';
import { fenceGone } from '../../damage';
import { TargetUnsupportedError } from '../../errors';
import type { Call, Target } from '../../target';
import { FileAccess } from './access';
import { hasCode, ignoring, nonce, syncDirectory } from './disk';
import { FileFence } from './fence';

const MAX_PATH_BYTES = 4096;

/** The options of {@link fileTarget}. */
export interface FileTargetOptions {
  /**
   * The permissions that each write gives the file, such as `0o644`, in place of its own mode and
   * access control list. Those are kept unless this is given.
   */
  mode?: number | undefined;
}

/** The target that {@link fileTarget} makes. */
export interface FileTarget extends Target<Content> {
  /** The file's content, or undefined where it does not exist. */
  read(): Promise<Buffer | undefined>;
}

/**
 * A file on a local POSIX file system. Each write replaces all of it, atomically and durably.
 * The fence is kept beside it, in the directory `<path>.fence`.
 */
export function fileTarget(path: string | URL, options: FileTargetOptions = {}): FileTarget {
  const given = path instanceof URL ? fileURLToPath(path) : path;
  const absolute = resolve(checkText('path', given, MAX_PATH_BYTES));
  checkOptions('fileTarget', options, ['mode']);
  const { mode } = options;
  if (mode !== undefined) {
    checkNumber('mode, in octal as in 0o644,', mode, { min: 0, max: 0o777, integer: true });
  }
  const access = new FileAccess(mode);

  return {
    takesStreams: true,
    read: () => readFile(absolute).catch(ignoring('ENOENT')),

    async open(presented, { signal }) {
      const file = await followLinks(absolute);
      if ((await stat(file).catch(ignoring('ENOENT')))?.isFile() === false) {
        throw new RangeError(`path must name a regular file, but ${quote(file)} is not one.`);
      }
      const fence = new FileFence(file);
      const workspace = await fence.raise(presented, signal);

      return async (content, call) => {
        const draft = join(workspace, nonce());
        try {
          await replace(file, draft, access, content, call);
        } catch (error) {
          await rm(draft, { force: true });
          // The programs that look at a draft fail too where a successor has removed it.
          if (error instanceof TargetUnsupportedError) await fence.check(presented.token);
          if (!hasCode(error, 'ENOENT') || (error as { path?: string }).path !== draft) throw error;
          await fence.check(presented.token);
          throw fenceGone(quote(fence.path), { cause: error });
        }
        await syncDirectory(dirname(file)).catch((cause: unknown) => {
          throw new WriteUnknownError('the file was replaced, but not flushed to disk', { cause });
        });
      };
    },
  };
}

/** Every path to a file has to lead to one fence, even before the file exists. */
async function followLinks(path: string): Promise<string> {
  const real = await realpath(path).catch(ignoring('ENOENT'));
  if (real !== undefined) return real;
  const directory = await realpath(dirname(path));
  const link = await readlink(path).catch(ignoring('ENOENT', 'EINVAL'));
  return link === undefined ? path : followLinks(resolve(directory, link));
}

/** Writes `draft` to disk, and renames it onto `file`. */
async function replace(
  file: string,
  draft: string,
  access: FileAccess,
  content: Content,
  call: Call,
) {
  const handle = await open(draft, 'wx', await access.modeOfDraft(file));
  try {
    await writeFile(handle, chunksOf(content, call));
    // Only now, since access may have been narrowed during a long write.
    const replaced = await access.grant(file, { path: draft, handle });
    await handle.sync();
    call.signal.throwIfAborted();
    await rename(draft, file);
    await replaced?.();
  } finally {
    // Where the draft is used, it has been flushed, so a failure to close it loses nothing.
    await handle.close().catch(() => undefined);
  }
}
