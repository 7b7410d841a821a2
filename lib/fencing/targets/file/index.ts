import { open, readFile, readlink, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { checkText } from '../../../arguments';
import { quote, WriteUnknownError } from '../../../errors';
import { chunksOf, type Content } from '../../content';
import { fenceGone } from '../../damage';
import type { Call, Target } from '../../target';
import { FileAccess } from './access';
import { hasCode, ignoring, nonce, syncDirectory } from './disk';
import { FileFence } from './fence';

const MAX_PATH_BYTES = 4096;
const OWNER_ONLY = 0o600;

/** The target that {@link fileTarget} makes. */
export interface FileTarget extends Target<Content> {
  /** The file's content, or undefined where it does not exist. */
  read(): Promise<Buffer | undefined>;
}

/**
 * A file on a local POSIX file system. Each write replaces all of it, atomically and durably.
 * The fence is kept beside it, in the directory `<path>.fence`.
 */
export function fileTarget(path: string | URL): FileTarget {
  const given = path instanceof URL ? fileURLToPath(path) : path;
  const absolute = resolve(checkText('path', given, MAX_PATH_BYTES));
  const access = new FileAccess();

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
  const before = await stat(file).catch(ignoring('ENOENT'));
  const handle = await open(draft, 'wx', before && OWNER_ONLY);
  try {
    await writeFile(handle, chunksOf(content, call));
    // Read again, since access may have been narrowed during a long write.
    const stats = await stat(file).catch(ignoring('ENOENT'));
    const replaced = stats && (await access.copy({ path: file, stats }, { path: draft, handle }));
    await handle.sync();
    call.signal.throwIfAborted();
    await rename(draft, file);
    await replaced?.();
  } finally {
    // Where the draft is used, it has been flushed, so a failure to close it loses nothing.
    await handle.close().catch(() => undefined);
  }
}
