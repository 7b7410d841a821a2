import { inspect } from 'node:util';
import { untilAborted } from '../abort';
import { checkOptions, checkText, checkType } from '../arguments';
import { FencedError, LockLostError } from '../errors';
import { EXCLUSIVE } from '../queue/mode';
import type { RequestOptions } from '../requests/deadline';
import { acquireHold } from './acquire-hold';
import {
  checkRequestOptions,
  checkWaitOptions,
  WAIT_OPTIONS,
  type WaitOptions,
} from './call-options';
import { contextOf, type LockClient } from './client';
import {
  idleConfigOf,
  LEASE_OPTIONS,
  logConfig,
  type LeaseOptions,
  type LockConfig,
} from './config';
import { frontOf, leaderOf, observeLeader, type Leader } from './election-leader';
import { LockEmitter } from './events';
import type { Hold } from './hold';
import type { LockHold } from './lock-hold';
import { runUnderHold } from './run-under-hold';

/** As for a lock, except that `stallTimeoutMs` defaults to `Infinity`: an idle leader is normal. */
export type ElectionOptions = LeaseOptions;

/** `timeoutMs` bounds each campaign. Without it, a campaign lasts through outages of etcd. */
export interface CampaignOptions extends WaitOptions {
  /** What `leader()` and `observe()` show of this candidate, such as its address. Up to 1,024 bytes. */
  value?: string | undefined;
}

/** How long to follow the leader. */
export interface ObserveOptions {
  /** Bounds each read of the leader. Without it, the iteration lasts through outages of etcd. */
  timeoutMs?: number | undefined;
  /** Ends the iteration, without an error. */
  signal?: AbortSignal | undefined;
}

/** For each election, the end of the callback that leads it in this process, or did until a loss. */
const leading = new Map<string, Promise<unknown>>();

/** Chooses one leader among the callers of `run`, in their order of arrival. */
export class Election extends LockEmitter {
  readonly #config: LockConfig<string>;

  /** Does no I/O. */
  constructor(client: LockClient, name: string, options: ElectionOptions = {}) {
    super();
    checkOptions('Election', options, LEASE_OPTIONS);
    this.#config = idleConfigOf(this, contextOf(client), checkText('name', name), options);
  }

  get name(): string {
    return this.#config.name;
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
    const { context } = this.#config;
    const { signal, end } = context.untilClosing(options.signal);
    const campaign = () => acquireHold(this.#config, EXCLUSIVE, { timeoutMs, signal, value });
    try {
      for (let loss: LockLostError | undefined; ;) {
        const hold = await (timeoutMs === undefined
          ? context.requester.retryThroughOutages(campaign)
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
  async leader(options: RequestOptions = {}): Promise<Leader | null> {
    checkRequestOptions('leader', options);
    return leaderOf(await frontOf(this.#config.context, this.name, options));
  }

  /**
   * Yields what `leader()` gives, at once and whenever it changes. It may pass over a short term.
   * It lasts through outages, and ends with its signal or with the client's `close()`.
   */
  observe(options: ObserveOptions = {}): AsyncIterableIterator<Leader | null> {
    return observeLeader(this.#config.context, this.name, checkRequestOptions('observe', options));
  }

  /** The same for every client of one cluster and prefix, once each has had a hold. */
  get #id(): string {
    const { context, name } = this.#config;
    return `${context.requester.store.clusterId} ${context.keys.queue(name).key}`;
  }

  #lead<T>(hold: LockHold<string>, fn: (hold: Hold) => T): Promise<Awaited<T>> {
    return runUnderHold(this.#config, hold, () => {
      const term = Promise.resolve(fn(hold.facade));
      const end = () => leading.delete(this.#id);
      leading.set(this.#id, term.then(end, end));
      return term;
    });
  }

  /** @internal */
  [inspect.custom](): string {
    return logConfig('Election', this.#config);
  }
}

/** A target has seen a token that etcd has yet to issue, so it would refuse term after term. */
function isAheadOfEtcd(refusal: unknown, hold: LockHold): boolean {
  return refusal instanceof FencedError && refusal.highest > hold.token;
}
