import { untilAborted } from '../abort';
import { checkOptions, checkText } from '../arguments';
import { contextOf, type LockClient } from '../locks/client';
import { lowestToken } from './floor';
import { withinLimits, type CallOptions } from './limits';
import type { Target } from './target';

/** The options of {@link pruneFences}. */
export interface PruneOptions extends CallOptions {
  /**
   * The prefixes of all the clients whose holders write to the target. The client's own always
   * counts. Unless they are given, every key in etcd is read, and every prefix counts.
   */
  prefixes?: readonly string[] | undefined;
}

/** What {@link pruneFences} did. */
export interface PruneResult {
  /** The token below which fences were removed: that of the oldest entry, where there is one. */
  readonly floor: number;
  /** How many fences it removed. */
  readonly removed: number;
}

const PRUNE = {
  method: 'pruneFences',
  advice: 'The fences that it has removed stay removed. Call it again to go on.',
};

function checkPrefixes(prefixes: unknown): void {
  if (prefixes === undefined) return;
  if (!Array.isArray(prefixes)) {
    throw new TypeError("prefixes must be an array, such as ['locks/'].");
  }
  for (const prefix of prefixes) checkText('Each prefix', prefix);
}

/**
 * Removes the fences that no holder or waiter can need, from a target that keeps one for each lock
 * name. The target keeps a single floor in their place, and goes on refusing their tokens.
 */
export async function pruneFences(
  client: LockClient,
  target: Pick<Target<never, unknown>, 'prune'>,
  options: PruneOptions = {},
): Promise<PruneResult> {
  const context = contextOf(client);
  checkOptions('pruneFences', options, ['prefixes', 'timeoutMs', 'signal']);
  const { prefixes, ...limits } = options;
  checkPrefixes(prefixes);
  const prune = (target as typeof target | undefined)?.prune?.bind(target);
  if (!prune) {
    throw new TypeError(
      'pruneFences takes a target that keeps a fence for each lock name, such as ' +
        'postgresTarget(pool). A file or an object has only one fence, which needs no pruning.',
    );
  }
  return withinLimits(PRUNE, limits, async ({ signal }) => {
    const floor = await lowestToken(context, prefixes, signal);
    const removed = await untilAborted(prune(floor, { signal, progress: () => undefined }), signal);
    return { floor, removed };
  });
}
