import type { KeyRange, KeyValue, Read } from '../store/store';
import { entryValueOf } from './entry-value';
import { blockersOf, readLimitOf } from './grant-rule';
import type { Mode } from './mode';
import { readNewest, readFront, type QueueView } from './reads';

/** One queue in which an entry must wait. */
export interface Obstacle {
  /** Which of the lock's queues it is. */
  readonly index: number;
  /** One of these must leave before the entry can be granted. */
  readonly blockers: readonly KeyValue[];
  /** The entry nearest the front of those that were read. */
  readonly oldest: KeyValue;
}

/** What the entries ahead mean for an entry. */
export type Decision =
  | { readonly is: 'clear' }
  | { readonly is: 'blocked'; readonly obstacles: readonly [Obstacle, ...Obstacle[]] }
  /** It depends on entries that were not read. The next reads include them. */
  | { readonly is: 'undecided' };

const CLEAR: Decision = { is: 'clear' };
const modeOf = (entry: KeyValue) => entryValueOf(entry).mode;

/** Says how much of a lock's queues a caller reads, and applies the grant rule to what it finds. */
export class QueueReader {
  /** How many of the entries ahead it reads, unless it needs them all. */
  #limit: number | undefined;

  constructor(
    readonly queues: readonly KeyRange[],
    private readonly request: {
      readonly mode: Mode;
      readonly waits: boolean;
    },
  ) {
    this.#limit = request.waits ? readLimitOf(request.mode) : undefined;
  }

  /** A try for an exclusive lock is refused by any entry, so it reads the one worth naming. */
  readsBeforeJoining(): Read[] {
    const { waits, mode } = this.request;
    if (!waits && mode.is === 'exclusive') return this.queues.map(readFront);
    return this.queues.map((queue) => readNewest(queue, this.#limit));
  }

  /** Reads the caller's own entry, and then those ahead of it. */
  readsFrom(token: number): Read[] {
    return this.queues.map((queue) => readNewest(queue, this.#limit && this.#limit + 1, token));
  }

  decide(view: QueueView): Decision {
    const { mode } = this.request;
    const obstacles: Obstacle[] = [];
    for (const [index, ahead] of view.entries()) {
      const oldest = ahead.at(-1);
      if (!oldest) continue;
      const blockers = blockersOf(mode, ahead, modeOf);
      if (blockers.length === 0 && ahead.length === this.#limit) {
        this.#limit = undefined;
        return { is: 'undecided' };
      }
      if (blockers.length > 0) obstacles.push({ index, blockers, oldest });
    }
    const [first, ...others] = obstacles;
    return first ? { is: 'blocked', obstacles: [first, ...others] } : CLEAR;
  }
}
