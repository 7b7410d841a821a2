import { checkNames, checkOptions, checkText } from '../../arguments';
import { quote, type LockName, type LossReason } from '../../errors';
import {
  contextOf,
  LockClient,
  type CloseOptions,
  type LockClientOptions,
} from '../../locks/client';
import type { OpenHold } from '../../locks/client-context';
import { TestClock } from './clock';
import { Database } from './database';
import { standbyFor } from './standby';
import { MemoryStore } from './store';

export type MemoryClientOptions = Pick<LockClientOptions, 'prefix' | 'holder'>;

/**
 * A `LockClient` whose etcd is in this process, with what a test needs to control it.
 * `close({ graceMs: 0 })` and `await using` end the holds that are left without waiting for a timer.
 */
export interface MemoryClient extends LockClient {
  /**
   * Ends every hold on `name` at once, as a loss for `reason` (`revoked` unless given), and lets
   * the next waiter in. Throws where there is none, so that a test cannot pass by losing nothing.
   */
  lose(name: LockName, reason?: Exclude<LossReason, 'released'>): void;
  /** The value of a key, such as one that was written through `etcdTarget`. */
  get(key: string): string | undefined;
}

const REASONS: readonly unknown[] = ['stalled', 'expired', 'revoked', 'fenced', 'closed'];

class InMemory extends LockClient implements MemoryClient {
  readonly #database: Database;

  constructor(options: MemoryClientOptions) {
    const clock = new TestClock();
    const database = new Database(() => clock.now());
    super(options, { store: new MemoryStore(database, standbyFor(database)), clock });
    this.#database = database;
  }

  lose(name: LockName, reason: LossReason = 'revoked'): void {
    const names = checkNames(name);
    if (!REASONS.includes(reason)) {
      throw new RangeError(`reason must be one of ${REASONS.join(', ')}.`);
    }
    const holds = contextOf(this).holds.filter(
      (hold) => hold.names.some((each) => names.includes(each)) && hold.checkHeld(),
    );
    if (holds.length === 0) {
      throw new Error(`Lock ${quote(name)} has no hold to lose. Await its acquisition first.`);
    }
    end(holds, reason);
  }

  get(key: string): string | undefined {
    return this.#database.table.get(checkText('key', key, Infinity))?.value;
  }

  override close(options?: CloseOptions): Promise<void> {
    const closed = super.close(options);
    if (options?.graceMs === 0) end(contextOf(this).holds, 'closed');
    return closed;
  }

  override [Symbol.asyncDispose](): Promise<void> {
    return this.close({ graceMs: 0 });
  }
}

/** Skips the time that a lost hold is given to wind down. */
function end(holds: readonly OpenHold[], reason: LossReason): void {
  for (const hold of holds) {
    hold.lose(reason);
    void hold.release();
  }
}

/**
 * A client for unit tests, with a store of its own in memory. It runs the same code as any other,
 * and excludes no one but its own callers.
 */
export function memoryClient(options: MemoryClientOptions = {}): MemoryClient {
  checkOptions('memoryClient', options, ['prefix', 'holder']);
  return new InMemory(options);
}
