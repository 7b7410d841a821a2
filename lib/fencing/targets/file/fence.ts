import { constants } from 'node:fs';
import { link, mkdir, open, readdir, readFile, rm, stat, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { FencedError, quote } from '../../../errors';
import { fenceGone, parseFence } from '../../damage';
import { narrowOwner } from '../../owner';
import type { Fence } from '../../target';
import { copyOwner, hasCode, ignoring, nonce, syncDirectory } from './disk';

const WORKSPACE = /^(\d+)\.[0-9a-f]+$/;

/**
 * The directory `<file>.fence`. A token writes by renaming a file out of its workspace there, and
 * its successor removes that workspace: the file system then refuses the rename itself, so no
 * pause can come between the check and the write.
 */
export class FileFence {
  readonly path: string;

  constructor(file: string) {
    this.path = `${file}.fence`;
  }

  /** Shuts out every lower token, and returns the path of this token's workspace. */
  async raise({ names, token }: Fence, signal: AbortSignal): Promise<string> {
    await mkdir(this.path).catch(ignoring('EEXIST'));
    await this.#claim({ names, token });

    // A removed workspace must never come back, so a new one always has a new name.
    let own = (await this.check(token)).find((each) => each.token === token)?.path;
    if (own === undefined) await mkdir((own = join(this.path, `${token}.${nonce()}`)));
    await markWorkspace(own).catch(async (cause: unknown) => {
      if (!hasCode(cause, 'ENOENT')) throw cause;
      await this.check(token);
      throw fenceGone(quote(this.path), { cause });
    });

    // Listed once ours exists: of two that open at once, at least one sees the other.
    const lower = (await this.check(token)).filter((each) => each.token < token);
    await Promise.all([syncDirectory(this.path), syncDirectory(dirname(this.path))]);
    // Lowest first. Another opener that lists now may miss a higher workspace that we have just
    // removed, but its own has then been removed already.
    for (const { path } of lower) await removeWorkspace(path, signal);
    return own;
  }

  /** Throws `FencedError` where a higher token has opened. Else lists the workspaces, lowest first. */
  async check(token: number): Promise<{ token: number; path: string }[]> {
    const entries = (await readdir(this.path).catch(ignoring('ENOENT'))) ?? [];
    const workspaces = entries
      .filter((entry) => WORKSPACE.test(entry))
      .map((entry) => ({ token: parseInt(entry, 10), path: join(this.path, entry) }))
      .sort((a, b) => a.token - b.token);
    const highest = workspaces.at(-1)?.token ?? 0;
    if (highest > token) throw new FencedError(token, highest);
    return workspaces;
  }

  /** The last of `owner.0`, `owner.1` and so on names the owner. Each is written only once. */
  async #claim({ names, token }: Fence): Promise<void> {
    let owner: readonly string[] | undefined;
    for (let index = 0; ; index++) {
      const path = join(this.path, `owner.${index}`);
      let text = await readFile(path, 'utf8').catch(ignoring('ENOENT'));
      if (text === undefined) {
        const next = narrowOwner(owner, names);
        if (next.length === owner?.length) return;
        await this.check(token);
        await createOnce(path, JSON.stringify({ format: 1, names: next }));
        text = await readFile(path, 'utf8');
      }
      owner = parseFence<Pick<Fence, 'names'>>(text, quote(path), (fields) =>
        Array.isArray(fields.names),
      ).names;
    }
  }
}

/**
 * Backups and clean-ups drop empty directories and empty files, so a workspace has a file with
 * text.
 */
async function markWorkspace(path: string): Promise<void> {
  await shareWorkspace(path);
  const text = 'The name of this directory is a fence of etcd-fenced-lock. Do not delete it.\n';
  await writeFile(join(path, 'keep'), text, { flag: 'wx' }).catch(ignoring('EEXIST'));
}

/** Whoever may use the fence has to be able to empty a workspace, even one that root has made. */
async function shareWorkspace(path: string): Promise<void> {
  const fence = await stat(dirname(path));
  const workspace = await open(path, constants.O_DIRECTORY | constants.O_NOFOLLOW);
  try {
    await copyOwner(fence, workspace);
    if ((await workspace.stat()).gid !== fence.gid) return;
    await workspace.chmod(fence.mode).catch(ignoring('EPERM'));
  } finally {
    await workspace.close();
  }
}

/** Its owner may still be adding drafts, and each makes one attempt to remove it fail. */
async function removeWorkspace(path: string, signal: AbortSignal): Promise<void> {
  const remove = () => rm(path, { recursive: true, force: true }).then(() => true);
  while (!(await remove().catch(ignoring('ENOTEMPTY')))) signal.throwIfAborted();
}

/** Creates a file with all of its text at once, unless it exists. */
async function createOnce(path: string, text: string): Promise<void> {
  const draft = `${path}.${nonce()}.tmp`;
  try {
    await writeFile(draft, text, { flush: true });
    await link(draft, path).catch(ignoring('EEXIST'));
  } finally {
    await rm(draft, { force: true });
  }
}
