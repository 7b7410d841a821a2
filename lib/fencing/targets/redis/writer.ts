import { isUtf8 } from 'node:buffer';
import { untilAborted } from '../../../abort';
import { FencedError, WriteUnknownError } from '../../../errors';
import { fenceGone, fenceUnreadable } from '../../damage';
import { FenceDamagedError, TargetRefusedError, TargetUnsupportedError } from '../../errors';
import { newId } from '../../id';
import type { Call, Fence } from '../../target';
import { awaitReply } from '../reply';
import { type RedisCommand, wordsOf } from './commands';
import type { Driver, Word } from './driver';
import type { RedisKeys } from './keys';
import { SCRIPT } from './script';

/** How long Redis keeps the answer to a writer's last write, for a second copy of that write. */
const RECEIPT_TTL_MS = 60_000;
/** How often one write follows Redis to a new server before it gives up. */
const MAX_SERVER_CHANGES = 3;

const ONE_SLOT =
  'In a cluster, the keys of a write share one hash tag with its fences: {the name of the lock}, ' +
  'or a tag in the prefix option of redisTarget.';

/**
 * Text where the bytes are UTF-8, and otherwise the bytes, so that `Buffer.from` gives them either
 * way.
 */
function decoded(reply: unknown): unknown {
  if (Array.isArray(reply)) return reply.map(decoded);
  return Buffer.isBuffer(reply) && isUtf8(reply) ? reply.toString() : reply;
}

/** The error for an answer of the script other than `done`. */
function errorOf([status, detail, index]: unknown[], token: number): Error {
  const [problem, position] = [String(detail), Number(index)];
  switch (String(status)) {
    case 'fenced':
      return new FencedError(token, Number(problem));
    case 'missing':
      return fenceGone('Redis');
    case 'unreadable':
      return fenceUnreadable('Redis');
    case 'restarted':
      return new FenceDamagedError(
        'Redis has restarted or failed over since the target was opened, and may have lost a later ' +
          "holder's fence. Nothing was written. Take the lock, open the target and read it again.",
      );
    case 'refused':
      return new TargetRefusedError(
        `Redis refused ${position ? `command ${position}` : 'the write'}, and nothing was written: ${problem}` +
          (/slot|non local/i.test(problem) ? `. ${ONE_SLOT}` : ''),
      );
    case 'partial':
      return new WriteUnknownError(
        `command ${position} failed with "${problem}"; those before it were applied, and those after it were not`,
      );
    default:
      return new WriteUnknownError('Redis no longer remembers whether it ran');
  }
}

/** One writer's use of Redis. It numbers its writes, so that the script can tell a second copy. */
export class RedisWriter {
  readonly #driver: Driver;
  readonly #token: number;
  readonly #fences: readonly string[];
  readonly #floors: readonly string[];
  readonly #id = newId();
  #sequence = 0;
  /** Names the run of the server in which no later holder can have been forgotten. */
  #server = '';
  /** Until then the receipt has not expired. After that, or after a failure, it is made again. */
  #receiptGoodUntil = -Infinity;
  #clientGivesBuffers = false;

  constructor(driver: Driver, keys: RedisKeys, { names, token }: Fence) {
    this.#driver = driver;
    this.#token = token;
    this.#fences = names.map((name) => keys.fence(name));
    this.#floors = this.#fences.map((fence) => keys.floorOf(fence));
  }

  async open({ signal }: Call): Promise<void> {
    const answer = await this.#makeReceipt('open', signal);
    if (String(answer[0]) !== 'done') throw errorOf(answer, this.#token);
    this.#server = String(answer[1]);
    this.#clientGivesBuffers = Buffer.isBuffer(answer[0]);
  }

  async write(commands: readonly RedisCommand[], call: Call): Promise<unknown[]> {
    const words = wordsOf(commands);
    for (let changes = 0; ; changes++) {
      const answer = await this.#attempt(words, call.signal);
      const [status, ...details] = answer;
      if (String(status) === 'done')
        return this.#clientGivesBuffers ? details : details.map(decoded);
      if (String(status) !== 'restarted' || !call.confirmHeld || changes === MAX_SERVER_CHANGES) {
        throw errorOf(answer, this.#token);
      }
      // A hold that is held now has had no successor, so this server cannot have forgotten one.
      await call.confirmHeld();
      this.#server = String(details[0]);
    }
  }

  async #attempt(commands: Word[], signal: AbortSignal): Promise<unknown[]> {
    if (performance.now() > this.#receiptGoodUntil) {
      const answer = await this.#makeReceipt('renew', signal);
      if (String(answer[0]) !== 'done') return answer;
    }
    signal.throwIfAborted();
    this.#sequence++;
    const { run, runForBytes } = this.#driver;
    const sent = this.#send(this.#clientGivesBuffers ? run : runForBytes, 'write', commands);
    // The driver may have sent it before, so even an error from Redis does not show that it never ran.
    const answer = sent.catch((cause: unknown) => {
      throw new WriteUnknownError('the client got no answer from the script', { cause });
    });
    return awaitReply(answer, signal);
  }

  /** Also shuts out any earlier write of this writer that is still on its way. */
  #makeReceipt(step: 'open' | 'renew', signal: AbortSignal): Promise<unknown[]> {
    signal.throwIfAborted();
    const answer = this.#send(this.#driver.run, step, []).catch((cause: unknown) => {
      throw /slot/i.test(String(cause)) ? new TargetUnsupportedError(ONE_SLOT, { cause }) : cause;
    });
    return untilAborted(answer, signal);
  }

  async #send(run: Driver['run'], step: string, commands: Word[]): Promise<unknown[]> {
    const receipt = `${this.#fences[0] ?? ''}:${this.#id}`;
    const sequence = this.#sequence;
    // While a slot moves, a cluster refuses a script of which one key exists and another does not.
    const keys = [receipt, ...this.#fences, ...(step === 'open' ? this.#floors : [])];
    const mode = this.#driver.isCluster ? 'cluster' : 'alone';
    const header = [
      step,
      this.#token,
      RECEIPT_TTL_MS,
      sequence,
      this.#id,
      this.#server,
      receipt,
      mode,
    ];
    const words = [...header, this.#floors.length, ...this.#floors].map(String);

    const sentAt = performance.now();
    this.#receiptGoodUntil = -Infinity;
    const answer = (await run(SCRIPT, keys, [...words, ...commands])) as unknown[];
    if (String(answer[0]) === 'done' && sequence === this.#sequence) {
      this.#receiptGoodUntil = sentAt + RECEIPT_TTL_MS / 2;
    }
    return answer;
  }
}
