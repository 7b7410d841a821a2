import { createHash } from 'node:crypto';

/** What the target needs of an ioredis `Redis` or `Cluster`. */
export interface IoRedis {
  evalsha(sha: string, keyCount: number, words: (string | Buffer)[]): Promise<unknown>;
  eval(script: string, keyCount: number, words: (string | Buffer)[]): Promise<unknown>;
}

/** What the target needs of a node-redis client or cluster. */
export interface NodeRedis {
  evalSha(
    sha: string,
    options: { keys: string[]; arguments: (string | Buffer)[] },
  ): Promise<unknown>;
  eval(
    script: string,
    options: { keys: string[]; arguments: (string | Buffer)[] },
  ): Promise<unknown>;
}

/** The members that only some releases have, or only a cluster. */
interface IoRedisExtras extends IoRedis {
  isCluster?: boolean;
  nodes?(role: 'master'): IoRedis[];
  evalshaBuffer?: IoRedis['evalsha'];
  evalBuffer?: IoRedis['eval'];
}
interface NodeRedisExtras extends NodeRedis {
  masters?: unknown[];
  nodeClient?(master: unknown): Promise<NodeRedis> | NodeRedis;
  withTypeMapping?(mapping: object): NodeRedis;
  sendCommand?(...args: unknown[]): Promise<unknown>;
}

export type Word = string | Buffer;

export interface Script {
  readonly source: string;
  readonly sha: string;
}

export function scriptOf(source: string): Script {
  return { source, sha: createHash('sha1').update(source).digest('hex') };
}

/** Sends `EVALSHA` with a digest, or `EVAL` with a script. */
type Send = (
  command: 'EVALSHA' | 'EVAL',
  text: string,
  keys: string[],
  words: Word[],
) => Promise<unknown>;
type RunScript = (script: Script, keys: string[], words: Word[]) => Promise<unknown>;

/** One way to talk to ioredis and to node-redis. */
export interface Driver {
  readonly isCluster: boolean;
  /** Gives strings in the answer as the client is set to, which is usually as text. */
  readonly run: RunScript;
  /** Gives them as `Buffer`s. */
  readonly runForBytes: RunScript;
  /** A driver for each server that has keys of its own. */
  masters(): Promise<Driver[]>;
}

function running(send: Send): RunScript {
  return async ({ sha, source }, keys, words) => {
    try {
      return await send('EVALSHA', sha, keys, words);
    } catch (error) {
      if (!String(error).includes('NOSCRIPT')) throw error;
      return send('EVAL', source, keys, words);
    }
  };
}

function ioRedisDriver(redis: IoRedisExtras): Driver {
  const through = (methods: Record<'EVALSHA' | 'EVAL', keyof IoRedis | `${keyof IoRedis}Buffer`>) =>
    running(async (command, text, keys, words) =>
      redis[methods[command]]?.(text, keys.length, [...keys, ...words]),
    );
  const run = through({ EVALSHA: 'evalsha', EVAL: 'eval' });
  return {
    isCluster: redis.isCluster === true,
    run,
    runForBytes: redis.evalBuffer ? through({ EVALSHA: 'evalshaBuffer', EVAL: 'evalBuffer' }) : run,
    masters: () => Promise.resolve((redis.nodes?.('master') ?? [redis]).map(ioRedisDriver)),
  };
}

/** node-redis names a type of reply by the byte that starts it in the protocol. */
const BULK_STRING = '$'.charCodeAt(0);

function nodeRedisDriver(redis: NodeRedisExtras): Driver {
  const isCluster = 'masters' in redis;
  const through = (client: NodeRedis) =>
    running((command, text, keys, words) =>
      client[command === 'EVAL' ? 'eval' : 'evalSha'](text, { keys, arguments: words }),
    );
  // Version 4 has no type mapping, and its cluster does not send `evalSha` to the node of the key.
  const isVersion4 = !redis.withTypeMapping && redis.sendCommand !== undefined;
  const inVersion4 = (returnBuffers: boolean) =>
    running(async (command, text, keys, words) => {
      const args = [[command, text, `${keys.length}`, ...keys, ...words], { returnBuffers }];
      return redis.sendCommand?.(...(isCluster ? [keys[0], false] : []), ...args);
    });
  const withBuffers = redis.withTypeMapping?.({ [BULK_STRING]: Buffer }) ?? redis;
  return {
    isCluster,
    run: isVersion4 ? inVersion4(false) : through(redis),
    runForBytes: isVersion4 ? inVersion4(true) : through(withBuffers),
    masters: () =>
      Promise.all(
        (redis.masters ?? [undefined]).map(async (master) =>
          nodeRedisDriver((await redis.nodeClient?.(master)) ?? redis),
        ),
      ),
  };
}

export function driverOf(redis: IoRedis | NodeRedis): Driver {
  if (!('evalSha' in Object(redis) || 'evalsha' in Object(redis))) {
    throw new TypeError('redisTarget takes a client or a cluster from ioredis or node-redis.');
  }
  return 'evalSha' in redis ? nodeRedisDriver(redis) : ioRedisDriver(redis);
}
