import { randomUUID } from 'node:crypto';
import { untilAborted } from '../../../abort';
import { checkOptions, checkText } from '../../../arguments';
import { FencedError, WriteUnknownError } from '../../../errors';
import { fenceGone, fenceUnreadable } from '../../damage';
import type { Call, Fence, Target } from '../../target';
import { type RedisCommand, type Word, wordsOf } from './commands';
import { SCRIPT, SCRIPT_SHA } from './script';
import { awaitReply } from '../reply';

export type { RedisCommand };

/** What the target needs of an ioredis `Redis` or `Cluster`. */
export interface IoRedis {
  evalsha(sha: string, keyCount: number, words: Word[]): Promise<unknown>;
  eval(script: string, keyCount: number, words: Word[]): Promise<unknown>;
}

/** What the target needs of a node-redis client or cluster. */
export interface NodeRedis {
  evalSha(sha: string, options: { keys: string[]; arguments: Word[] }): Promise<unknown>;
  eval(script: string, options: { keys: string[]; arguments: Word[] }): Promise<unknown>;
}

/** The options of {@link redisTarget}. */
export interface RedisTargetOptions {
  /**
   * What comes before `{name}` in the key of a fence: `lock-fence:` unless given. In a cluster, a
   * prefix with a hash tag of its own puts every fence in that tag's slot.
   */
  prefix?: string | undefined;
}

/** How long Redis remembers a writer's last write, and so how late a second copy is still known. */
const RECEIPT_TTL_MS = 60_000;

const ONE_SLOT =
  'In a cluster, the keys of a write share one hash tag with its fences: {the name of the lock}, ' +
  'or a tag in the prefix option of redisTarget.';

interface Server {
  readonly mode: 'cluster' | 'alone';
  readonly evaluate: (keys: string[], words: Word[]) => Promise<unknown>;
}

function serverOf(redis: IoRedis | NodeRedis): Server {
  if (!('evalSha' in Object(redis) || 'evalsha' in Object(redis))) {
    throw new TypeError('redisTarget takes a client or a cluster from ioredis or node-redis.');
  }
  const evaluate: Server['evaluate'] = async (keys, words) => {
    try {
      return await ('evalSha' in redis
        ? redis.evalSha(SCRIPT_SHA, { keys, arguments: words })
        : redis.evalsha(SCRIPT_SHA, keys.length, [...keys, ...words]));
    } catch (error) {
      if (!String(error).includes('NOSCRIPT')) throw error;
      return 'evalSha' in redis
        ? redis.eval(SCRIPT, { keys, arguments: words })
        : redis.eval(SCRIPT, keys.length, [...keys, ...words]);
    }
  };
  const isCluster = 'masters' in redis || Reflect.get(redis, 'isCluster') === true;
  return { mode: isCluster ? 'cluster' : 'alone', evaluate };
}

/** The commands' replies, from the script's answer. */
function repliesOf(answer: unknown, token: number): unknown[] {
  const [status, ...details] = answer as unknown[];
  if (String(status) === 'done') return details;
  const [problem, position] = [String(details[0]), Number(details[1])];
  switch (String(status)) {
    case 'fenced':
      throw new FencedError(token, Number(problem));
    case 'missing':
      throw fenceGone('Redis');
    case 'unreadable':
      throw fenceUnreadable('Redis');
    case 'refused':
      throw new Error(
        `Redis refused ${position ? `command ${position}` : 'the write'}, and nothing was written: ${problem}` +
          (/slot|non local/i.test(problem) ? `. ${ONE_SLOT}` : ''),
      );
    case 'partial':
      throw new WriteUnknownError(
        `command ${position} failed with "${problem}"; those before it were applied, and those after it were not`,
      );
    default:
      throw new WriteUnknownError('Redis no longer remembers whether it ran');
  }
}

async function open({ mode, evaluate }: Server, fences: string[], token: number, call: Call) {
  let receipt = '';
  let sequence = 0;
  let trustedUntil = -Infinity;
  const header = (step: string) => [step, `${token}`, `${RECEIPT_TTL_MS}`, `${sequence}`];

  /** A write runs only where its receipt exists, so one that has lapsed cannot let it run twice. */
  async function newReceipt(step: 'open' | 'renew', { signal }: Call): Promise<void> {
    signal.throwIfAborted();
    const sentAt = performance.now();
    receipt = `${fences[0] ?? ''}:${randomUUID()}`;
    const answer = evaluate([...fences, receipt], header(step)).catch((cause: unknown) => {
      throw /slot/i.test(String(cause)) ? new Error(ONE_SLOT, { cause }) : cause;
    });
    repliesOf(await untilAborted(answer, signal), token);
    trustedUntil = sentAt + RECEIPT_TTL_MS / 2;
  }

  await newReceipt('open', call);
  return async (commands: readonly RedisCommand[], call: Call): Promise<unknown[]> => {
    const commandWords = wordsOf(commands);
    if (performance.now() > trustedUntil) await newReceipt('renew', call);
    call.signal.throwIfAborted();
    const sentAt = performance.now();
    sequence++;
    trustedUntil = -Infinity;
    const keys = [...fences, receipt];
    const words = [...header('write'), receipt, mode, ...commandWords];
    // The driver may have sent it before, so even an error from Redis does not show that it never ran.
    const answer = evaluate(keys, words).catch((cause: unknown) => {
      throw new WriteUnknownError('the client got no answer from the script', { cause });
    });
    const replies = repliesOf(await awaitReply(answer, call.signal), token);
    trustedUntil = sentAt + RECEIPT_TTL_MS / 2;
    return replies;
  };
}

/**
 * Fences writes to Redis. Each write is a list of commands, which one script runs after the check
 * of the token. It resolves to their replies.
 */
export function redisTarget(
  redis: IoRedis | NodeRedis,
  options: RedisTargetOptions = {},
): Target<readonly RedisCommand[], unknown[]> {
  checkOptions('redisTarget', options, ['prefix']);
  const prefix = checkText('prefix', options.prefix ?? 'lock-fence:');
  const server = serverOf(redis);
  // With its closing braces escaped, a name is a whole hash tag, and never spells a receipt's key.
  const keyOf = (name: string) => `${prefix}{${name.replace(/[%}]/g, encodeURIComponent)}}`;
  return {
    open: ({ names, token }: Fence, call) => open(server, names.map(keyOf), token, call),
  };
}
