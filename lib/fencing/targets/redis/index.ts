import { checkOptions, checkText } from '../../../arguments';
import type { Target } from '../../target';
import type { RedisCommand } from './commands';
import { driverOf, type IoRedis, type NodeRedis } from './driver';
import { RedisKeys } from './keys';
import { pruneRedis } from './prune';
import { RedisWriter } from './writer';

export type { IoRedis, NodeRedis, RedisCommand };

/** The options of {@link redisTarget}. */
export interface RedisTargetOptions {
  /**
   * What comes before `{name}` in the key of a fence: `lock-fence:` unless given. In a cluster, a
   * prefix with a hash tag of its own puts every fence in that tag's slot.
   */
  prefix?: string | undefined;
}

/**
 * Fences writes to Redis. Each write is a list of commands, which one script runs after the check
 * of the token. It resolves to their replies, in which a string that is not UTF-8 is a `Buffer`.
 */
export function redisTarget(
  redis: IoRedis | NodeRedis,
  options: RedisTargetOptions = {},
): Target<readonly RedisCommand[], unknown[]> {
  checkOptions('redisTarget', options, ['prefix']);
  const prefix = checkText('prefix', options.prefix ?? 'lock-fence:');
  const driver = driverOf(redis);
  const keys = new RedisKeys(prefix, driver.isCluster);
  return {
    async open(fence, call) {
      const writer = new RedisWriter(driver, keys, fence);
      await writer.open(call);
      return (commands, each) => writer.write(commands, each);
    },
    prune: (floor, call) => pruneRedis(driver, keys, floor, call),
  };
}
