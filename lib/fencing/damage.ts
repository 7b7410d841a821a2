import { FenceDamagedError } from './errors';

/** For a write that finds no fence, and so cannot tell whether a later holder has been there. */
export function fenceGone(where: string, options?: ErrorOptions): FenceDamagedError {
  return new FenceDamagedError(
    `The fence in ${where} is gone: it was deleted, overwritten, evicted or lost in a ` +
      'failover. Stop that, then take the lock and open the target again.',
    options,
  );
}

/** For a fence that cannot be parsed. Treating it as absent would let a lower token in. */
export function fenceUnreadable(where: string): FenceDamagedError {
  return new FenceDamagedError(
    `The fence in ${where} is damaged, or was written by a later release of etcd-fenced-lock. ` +
      'Upgrade this process, or restore the fence.',
  );
}

/** Parses the JSON of a stored fence, and refuses any that is not in format 1 and of `shape`. */
export function parseFence<T>(
  text: string,
  where: string,
  shape: (fields: Partial<Record<keyof T, unknown>>) => boolean,
): T {
  try {
    const fields = JSON.parse(text) as Partial<Record<keyof T | 'format', unknown>>;
    if (fields.format === 1 && shape(fields)) return fields as T;
  } catch {
    // Reported below.
  }
  throw fenceUnreadable(where);
}
