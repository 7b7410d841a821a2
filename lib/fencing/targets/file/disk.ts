import { randomBytes } from 'node:crypto';
import type { Stats } from 'node:fs';
import { open, type FileHandle } from 'node:fs/promises';

/** A name that no other process picks. */
export function nonce(): string {
  return randomBytes(12).toString('hex');
}

export function hasCode(error: unknown, ...codes: string[]): boolean {
  return codes.includes((error as NodeJS.ErrnoException | undefined)?.code ?? '');
}

/** A `catch` handler that turns the errors with these codes into undefined. */
export function ignoring(...codes: string[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasCode(error, ...codes)) throw error;
  };
}

/** Makes changes to a directory's entries survive a power cut. */
export async function syncDirectory(path: string): Promise<void> {
  const directory = await open(path, 'r');
  try {
    await directory.sync();
  } finally {
    await directory.close();
  }
}

/** Sets the owner and the group, or else the group alone, as far as this process may. */
export async function copyOwner({ uid, gid }: Stats, to: FileHandle): Promise<void> {
  await to
    .chown(uid, gid)
    .catch(() => to.chown(-1, gid))
    .catch(ignoring('EPERM', 'EINVAL'));
}
