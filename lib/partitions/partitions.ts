import { inspect } from 'node:util';
import { checkNumber, checkOptions, checkSignal, checkType } from '../arguments';
import { LockLostError, quote } from '../errors';
import { contextOf, type LockClient } from '../locks/client';
import { idleConfigOf, LEASE_OPTIONS, logConfig } from '../locks/config';
import type { LeaseOptions, LockConfig } from '../locks/config';
import { callListeners, limitEvents, LOCK_EVENTS, LockEmitter } from '../locks/events';
import type { LockEvents } from '../locks/events';
import type { Hold } from '../locks/hold';
import { layoutOf, lockNameOf, type Layout } from './layout';
import { Worker } from './worker';

/**
 * Takes either `count` or `names`. `stallTimeoutMs` defaults to `Infinity`, since an idle partition
 * is normal.
 */
export interface PartitionsOptions<
  Partition extends number | string = number,
> extends LeaseOptions {
  /** The partitions are the numbers from 0 up to this, which is at most 4,096. */
  count?: number | undefined;
  /** The partitions are these names, in any order: at most 4,096, of up to 256 bytes each. */
  names?: readonly (Partition & string)[] | undefined;
  /**
   * How long a callback may run on after it was asked to stop, before it loses its partition.
   * Defaults to five minutes.
   */
  graceMs?: number | undefined;
}

/** The options of `Partitions.run`. */
export interface PartitionsRunOptions {
  /** Has the worker hand its partitions over and leave. */
  signal?: AbortSignal | undefined;
}

/** A callback that threw, lost its lock, or returned before `hold.signal` had aborted. */
export interface PartitionExit<Partition extends number | string = number> {
  partition: Partition;
  /** What it threw, or a `LockLostError`. Undefined where it returned early. */
  error: unknown;
  /** Undefined where the partition is no longer this worker's. */
  restartInMs: number | undefined;
}

/** The listener of each event of `Partitions`: those of each partition's lock, and `exited`. */
export type PartitionsEvents<Partition extends number | string = number> = LockEvents & {
  exited: (event: PartitionExit<Partition>) => void;
};

const OPTIONS = ['count', 'names', 'graceMs', ...LEASE_OPTIONS];

/** Spreads partitions evenly over the callers of `run`. Each is a lock, named `<name>/<partition>`. */
export class Partitions<Partition extends number | string = number> extends LockEmitter<
  PartitionsEvents<Partition>
> {
  readonly #config: LockConfig<string>;
  readonly #layout: Layout<Partition>;
  readonly #leaseOptions: LeaseOptions;
  readonly #graceMs: number;
  #warned = false;

  /** Does no I/O. */
  constructor(client: LockClient, name: string, options: PartitionsOptions<Partition>) {
    super();
    checkOptions('Partitions', options, OPTIONS);
    const { ttlMs, stallTimeoutMs, graceMs = 300_000 } = options;
    this.#layout = layoutOf(name, options) as Layout<Partition>;
    this.#leaseOptions = { ttlMs, stallTimeoutMs };
    this.#config = idleConfigOf(this, contextOf(client), name, this.#leaseOptions);
    this.#graceMs = checkNumber('graceMs', graceMs, { min: 0 });
  }

  get name(): string {
    return this.#config.name;
  }

  /**
   * Joins the group as one worker, and calls `fn` for each partition that the worker comes to own.
   * `fn` should work until `hold.signal` aborts, then save its place and return. Resolves once the
   * worker has left, on `signal` or on the client's `close()`.
   */
  async run(
    fn: (hold: Hold, partition: Partition) => unknown,
    options: PartitionsRunOptions = {},
  ): Promise<void> {
    checkType('The callback of run', fn, 'function');
    checkOptions('run', options, ['signal']);
    checkSignal(options.signal);
    const group = this.#config;
    group.context.queues.throwIfClosing();
    const worker = new Worker(group, this.#layout, (partition) => ({
      config: idleConfigOf(
        this,
        group.context,
        lockNameOf(group.name, partition),
        this.#leaseOptions,
      ),
      graceMs: this.#graceMs,
      work: (hold) => fn(hold, partition),
      onExit: (error, restartInMs) => this.#report({ partition, error, restartInMs }),
    }));
    await worker.run(options.signal);
  }

  /** Where no one listens, the first fault of a callback becomes a warning. An outage is not one. */
  #report(exit: PartitionExit<Partition>): void {
    const { partition, error } = exit;
    if (this.listenerCount('exited') > 0) return callListeners(this, 'exited', exit);
    const passing = error instanceof LockLostError && !['fenced', 'stalled'].includes(error.reason);
    if (this.#warned || passing) return;
    this.#warned = true;
    const ended = error === undefined ? 'returned before hold.signal had aborted' : 'failed';
    process.emitWarning(
      `The callback of partition ${quote(lockNameOf(this.name, partition))} ${ended}. Listen for the event "exited" to hear of each such case.`,
      { type: 'PartitionWarning', ...(error !== undefined && { detail: inspect(error) }) },
    );
  }

  /** @internal */
  [inspect.custom](): string {
    return logConfig('Partitions', this.#config);
  }
}
limitEvents(Partitions.prototype, [...LOCK_EVENTS, 'exited']);
