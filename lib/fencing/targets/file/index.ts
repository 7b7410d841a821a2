import { open, readFile, readlink, realpath, rename, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, join, resolve } from 'node:path';
import { fileURLToPath } from 'node:url';
import { checkText } from '../../../arguments';
import { quote, WriteUnknownError } from '../../../errors';
import { chunksOf, type Content } from '../../content';
import { fenceGone } from '../../damage';
import type { Target } from '../../target';
import { hasCode, ignoring, nonce, syncDirectory } from './disk';
import { FileFence } from './fence';

const MAX_PATH_BYTES = 4096;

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
          await writeDraft(draft, file, chunksOf(content, call));
          call.signal.throwIfAborted();
          await rename(draft, file);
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

/** Writes `draft` to disk with the mode of `file`, and with its owner where this process may. */
async function writeDraft(draft: string, file: string, chunks: AsyncIterable<Uint8Array>) {
  const current = await stat(file).catch(ignoring('ENOENT'));
  const handle = await open(draft, 'wx', current?.mode);
  try {
    await writeFile(handle, chunks);
    if (current) {
      await handle.chown(current.uid, current.gid).catch(ignoring('EPERM', 'EINVAL'));
      await handle.chmod(current.mode);
    }
    await handle.sync();
  } finally {
    await handle.close();
  }
}
