import { inspect } from 'node:util';
import { untilAborted } from '../abort';
import { checkOptions, checkSignal, checkText, checkType } from '../arguments';
import { FencedError, LockLostError } from '../errors';
import { EXCLUSIVE } from '../queue/claim';
import { acquire, checkWaitOptions, WAIT_OPTIONS, type WaitOptions } from './acquire';
import { contextOf, type LockClient } from './client';
import { frontOf, leaderOf, observeLeader, type Leader } from './election-leader';
import { LockEmitter } from './events';
import type { LockHold } from './lock-hold';
import type { Hold } from './hold';
import { runUnder } from './run';
import { LEASE_OPTIONS, logTerms, termsOf, type LeaseOptions, type LockConfig } from './config';

/** As for a lock, except that `stallTimeoutMs` defaults to `Infinity`: an idle leader is normal. */
export type ElectionOptions = LeaseOptions;

/** `timeoutMs` bounds each campaign. Without it, a campaign lasts through outages of etcd. */
export interface CampaignOptions extends WaitOptions {
  /** What `leader()` and `observe()` show of this candidate, such as its address. Up to 1,024 bytes. */
  value?: string | undefined;
}

/** How long to follow the leader. */
export interface ObserveOptions {
  /** Ends the iteration, without an error. */
  signal?: AbortSignal | undefined;
}

/** For each election, the end of the callback that leads it in this process, or did until a loss. */
const leading = new Map<string, Promise<unknown>>();

/** Chooses one leader among the callers of `run`, in their order of arrival. */
export class Election extends LockEmitter {
  readonly #terms: LockConfig<string>;

  /** Does no I/O. */
  constructor(client: LockClient, name: string, options: ElectionOptions = {}) {
    super();
    checkOptions('Election', options, LEASE_OPTIONS);
    const { ttlMs, stallTimeoutMs = Infinity } = options;
    this.#terms = termsOf(this, contextOf(client), checkText('name', name), {
      ttlMs,
      stallTimeoutMs,
    });
  }

  /**
   * Campaigns, leads while `fn` runs, and resigns when it returns or throws. After a loss it waits
   * for `fn` to settle and campaigns again, so `fn` is called once for each term. `hold.signal`
   * tells `fn` to stop: on a loss, on the caller's `signal`, and as soon as the client begins to close.
   */
  async run<T>(fn: (hold: Hold) => T, options: CampaignOptions = {}): Promise<Awaited<T>> {
    checkType('The callback of run', fn, 'function');
    checkWaitOptions('run', options, [...WAIT_OPTIONS, 'value']);
    const { timeoutMs, value } = options;
    if (value !== undefined && value !== '') checkText('value', value);
    const { core } = this.#terms;
    const { signal, end } = core.untilClosing(options.signal);
    const campaign = () => acquire(this.#terms, EXCLUSIVE, { timeoutMs, signal }, value);
    try {
      for (let loss: LockLostError | undefined; ;) {
        const hold = await (timeoutMs === undefined
          ? core.requester.retryThroughOutages(campaign)
          : campaign());
        try {
          if (loss && isAheadOfEtcd(loss.cause, hold)) throw loss;
          // Another call's term, which was lost, may still be winding down.
          if (!leading.has(this.#id)) return await this.#lead(hold, fn);
        } catch (error) {
          if (!hold.loss || !(error instanceof LockLostError)) throw error;
          loss = hold.loss;
        } finally {
          if (!hold.loss) await hold.release();
        }
        await untilAborted(leading.get(this.#id), signal);
      }
    } finally {
      end();
    }
  }

  /** The leader now, or null where there is no candidate. */
  async leader(): Promise<Leader | null> {
    return leaderOf(await frontOf(this.#terms.core, this.#terms.name));
  }

  /**
   * Yields what `leader()` gives, at once and whenever it changes. It may pass over a short term.
   * It lasts through outages, and ends with its signal or with the client's `close()`.
   */
  observe(options: ObserveOptions = {}): AsyncIterableIterator<Leader | null> {
    checkOptions('observe', options, ['signal']);
    checkSignal(options.signal);
    return observeLeader(this.#terms.core, this.#terms.name, options.signal);
  }

  /** The same for every client of one cluster and prefix, once each has had a hold. */
  get #id(): string {
    const { core, name } = this.#terms;
    return `${core.requester.store.clusterId} ${core.keys.queue(name).key}`;
  }

  #lead<T>(hold: LockHold<string>, fn: (hold: Hold) => T): Promise<Awaited<T>> {
    return runUnder(this.#terms, hold, () => {
      const term = Promise.resolve(fn(hold));
      const end = () => leading.delete(this.#id);
      leading.set(this.#id, term.then(end, end));
      return term;
    });
  }

  /** @internal */
  [inspect.custom](): string {
    return logTerms('Election', this.#terms);
  }
}

/** A target has seen a token that etcd has yet to issue, so it would refuse term after term. */
function isAheadOfEtcd(refusal: unknown, hold: LockHold): boolean {
  return refusal instanceof FencedError && refusal.highest > hold.token;
}
