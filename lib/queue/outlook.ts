import { quote } from '../errors';
import type { Read, KeyValue, KeyRange } from '../store/store';
import { labelOf } from './claim';
import { decide, horizonOf, standsAlone } from './grant-rule';
import type { Keys } from './keys';
import { readBack, readFront, type View } from './parts';
import type { Request } from './request';

/** What a view of its queues means for a request. */
export type Finding =
  | { readonly is: 'clear' }
  /** `oldest` is the entry nearest the front that the view shows in the queue that blocks. */
  | { readonly is: 'blocked'; readonly blockers: readonly KeyValue[]; readonly oldest: KeyValue }
  /** It depends on entries that were not read. The next reads take them in. */
  | { readonly is: 'undecided' };

const CLEAR: Finding = { is: 'clear' };
const claimOf = (row: KeyValue) => labelOf(row).claim;

/** How much of its queues a request reads, and what it makes of that. */
export class Outlook {
  /** One for each name. */
  readonly queues: readonly KeyRange[];
  readonly #request: Request;
  /** How many of the entries ahead it reads, unless it needs them all. */
  #horizon: number | undefined;

  constructor(keys: Keys, request: Request) {
    this.queues = request.names.map((name) => keys.queue(name));
    this.#request = request;
    this.#horizon = request.timeoutMs > 0 ? horizonOf(request.claim) : undefined;
  }

  /** A try for an exclusive lock is refused by any entry, so it reads the one worth naming. */
  firstReads(): Read[] {
    const { timeoutMs, claim } = this.#request;
    return timeoutMs > 0 || claim.mode !== 'exclusive' ? this.reads() : this.queues.map(readFront);
  }

  /** Reads the entries that decide the claim, and with a `token` the caller's own before them. */
  reads(token?: number): Read[] {
    const horizon = this.#horizon;
    const limit = horizon && (token === undefined ? horizon : horizon + 1);
    return this.queues.map((queue) => readBack(queue, limit, token));
  }

  /** Goes by the first queue that blocks. */
  judge(view: View): Finding {
    const { name, claim } = this.#request;
    for (const ahead of view) {
      const oldest = ahead.at(-1);
      if (!oldest) continue;
      const verdict = decide(claim, ahead, claimOf);
      if (ahead.length === this.#horizon && !standsAlone(verdict)) {
        this.#horizon = undefined;
        return { is: 'undecided' };
      }
      const { blockers, otherPermits } = verdict;
      if (otherPermits !== undefined) {
        throw new RangeError(
          `Semaphore ${quote(name)} is in use with permits: ${otherPermits}. All its callers must agree on permits.`,
        );
      }
      if (blockers.length > 0) return { is: 'blocked', blockers, oldest };
    }
    return CLEAR;
  }
}
