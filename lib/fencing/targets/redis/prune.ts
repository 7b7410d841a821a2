import { untilAborted } from '../../../abort';
import { fenceUnreadable } from '../../damage';
import type { Call } from '../../target';
import { scriptOf, type Driver } from './driver';
import type { RedisKeys } from './keys';

/** Redis serves no one else during a script, so each is given little to do. */
const KEYS_PER_SCAN = 500;

/** Answers with KEYS[1] as the server sees it, which is after the client's `keyPrefix`. */
const ECHO_KEY = scriptOf('return KEYS[1]');

const SCAN = scriptOf(
  `return redis.call('SCAN', ARGV[1], 'MATCH', ARGV[2], 'COUNT', ${KEYS_PER_SCAN})`,
);

/**
 * KEYS: a floor, and fences that it stands in for. ARGV: the new floor. Answers with how many fences
 * it deleted, or with -1 where the floor cannot be read. It leaves a fence that it cannot read.
 */
const DELETE_BELOW = scriptOf(`
local floor, removed = tonumber(ARGV[1]), 0
local stored = redis.call('HMGET', KEYS[1], 'format', 'token')
if stored[1] and not (stored[1] == '1' and tonumber(stored[2])) then return -1 end
local raised = (tonumber(stored[2]) or 0) >= floor
local function raise()
  if not raised then redis.call('HSET', KEYS[1], 'format', '1', 'token', ARGV[1]) end
  raised = true
end

if #KEYS == 1 then raise() end
for index = 2, #KEYS do
  local fence = redis.pcall('HMGET', KEYS[index], 'format', 'token')
  if fence[1] == '1' and (tonumber(fence[2]) or floor) < floor then
    raise()
    removed = removed + redis.call('DEL', KEYS[index])
  end
end
return removed
`);

/** The keys on one server that start with `start` and end in a brace, a page at a time. */
async function* scan(master: Driver, start: string, signal: AbortSignal): AsyncGenerator<string[]> {
  const pattern = `${start.replace(/[\\*?[\]]/g, '\\$&')}{*}`;
  let cursor = '0';
  do {
    signal.throwIfAborted();
    const answer = await untilAborted(master.run(SCAN, [], [cursor, pattern]), signal);
    const [next, keys] = answer as [unknown, unknown[]];
    cursor = String(next);
    yield keys.map(String);
  } while (cursor !== '0');
}

/** Deletes the fences below `floor`, each once its floor has been raised, and resolves to how many. */
export async function pruneRedis(
  driver: Driver,
  keys: RedisKeys,
  floor: number,
  { signal, progress }: Call,
): Promise<number> {
  let removed = 0;
  async function deleteBelow(floorKey: string, fences: string[]): Promise<void> {
    const answer = driver.run(DELETE_BELOW, [floorKey, ...fences], [`${floor}`]);
    const count = Number(await untilAborted(answer, signal));
    if (count < 0) throw fenceUnreadable('Redis');
    removed += count;
  }

  const start = String(await untilAborted(driver.run(ECHO_KEY, [keys.prefix], []), signal));
  const keyPrefixLength = start.length - keys.prefix.length;
  if (keys.soleFloor !== undefined) await deleteBelow(keys.soleFloor, []);
  for (const master of await driver.masters()) {
    for await (const page of scan(master, start, signal)) {
      const byFloor = new Map<string, string[]>();
      for (const key of page.map((each) => each.slice(keyPrefixLength))) {
        if (!keys.isFence(key)) continue;
        const floorKey = keys.floorOf(key);
        const fences = byFloor.get(floorKey) ?? [];
        byFloor.set(floorKey, fences);
        fences.push(key);
      }
      await Promise.all([...byFloor].map(([floorKey, fences]) => deleteBelow(floorKey, fences)));
      progress();
    }
  }
  return removed;
}
