import { under } from '../../lib/queue/keys';
import type { Change } from '../../lib/testing/memory/database';
import type { Caller } from './caller';
import { EXPIRY_LAG_MS } from './cluster';
import { PROMPT_MS, type Process } from './process';
import { shortKey } from './trace';
import type { World } from './world';

/** What became of one key in one queue. */
export interface Entry {
  readonly name: string;
  readonly key: string;
  readonly token: number;
  lease: string;
  readonly value: string;
  readonly mode: string;
  readonly process: Process;
  readonly ttlMs: number;
  readonly createdAt: number;
  /** When nothing ahead of it was in its way any more. */
  clearAt?: number;
  removed?: 'by force' | 'otherwise';
  /** Who waits or holds with it. */
  caller?: Caller | undefined;
  /** Cancels the check that it is removed in time. */
  reprieve?: () => void;
}

/** Follows the queues in etcd, with a grant rule that is independent of the library's. */
export class Ledger {
  /** The entries that exist, oldest first. */
  readonly entries: Entry[] = [];
  /** The tokens that someone has asked `forceRelease` to remove, with their names. */
  readonly condemned = new Set<string>();
  readonly #lastLeftAt = new Map<string, number>();
  readonly #history = new Map<string, Entry>();

  constructor(private readonly world: World) {
    world.cluster.database.watch({ ...under('locks/'), puts: true }, (change) => {
      if (change.row.key.startsWith('locks/%%')) return;
      world.referee.log?.(`    ${change.is} ${shortKey(change.row.key)} at ${change.revision}`);
      if (change.is === 'put' && change.row.createRevision < change.revision)
        return this.#move(change);
      const { name } = change.is === 'put' ? this.#add(change) : this.#remove(change);
      this.#clear(name);
    });
  }

  find(name: string, token: number): Entry | undefined {
    return this.#history.get(`${name} ${token}`);
  }

  /** Whether a later entry has ever been in the same queue. */
  wasQueuedBehind({ name, token }: Entry): boolean {
    return [...this.#history.values()].some((other) => other.name === name && other.token > token);
  }

  /** Whether any of these queues has had an entry at some time since `time`. */
  usedSince(names: readonly string[], time: number): boolean {
    const inUse = this.entries.some(({ name }) => names.includes(name));
    return inUse || names.some((name) => this.#lastLeftAt.get(name)! >= time);
  }

  /**
   * No one wants the entry, so it must go within `ms` of its process being left in peace. With a
   * client that is closed, or a process that is frozen, it must go with its lease.
   */
  abandon(entry: Entry, ms = 0): void {
    const { process, ttlMs } = entry;
    const { referee } = this.world;
    entry.caller = undefined;
    entry.reprieve?.();
    if (entry.removed) return;
    const due = process.calm(ms + PROMPT_MS);
    entry.reprieve = referee.at(
      () => due() + (process.closing ? ttlMs : 0),
      () => referee.fail('7: nothing is left behind', `no one wants ${shortKey(entry.key)}`),
    );
  }

  /** A crashed process's entries go within a TTL of its last keepalive. */
  expectLapse(process: Process): void {
    const { referee, scheduler } = this.world;
    const { now } = scheduler;
    for (const entry of this.entries.filter((each) => each.process === process)) {
      referee.at(
        () => Math.max(now, process.troubledUntil) + entry.ttlMs + EXPIRY_LAG_MS + 10,
        () => entry.removed ?? referee.fail('7: nothing is left behind', `${entry.key} lives on`),
      );
    }
  }

  /** An entry is put again only by its own process, unchanged, on a lease that is newer. */
  #move({ row }: Change): void {
    const { cluster, referee } = this.world;
    const entry = this.entries.find(({ key }) => key === row.key)!;
    const own = typeof cluster.cause !== 'string' && cluster.cause.process === entry.process;
    if (!own || row.value !== entry.value || BigInt(row.lease) <= BigInt(entry.lease)) {
      referee.fail('5: a caller touches only its own entry', `put on ${row.key}`);
    }
    referee.count('moved entry');
    entry.lease = row.lease;
  }

  #add({ row }: Change): Entry {
    const { cluster, referee, scheduler } = this.world;
    const { key, lease, createRevision: token } = row;
    const name = key.split('/')[1]!;
    const request = cluster.cause as Exclude<typeof cluster.cause, string>;
    if (this.find(name, token)) referee.fail('1: tokens rise', `two entries share ${token}`);
    // Where etcd is out of space, the guard cannot be written.
    if (
      cluster.cleanedUpAt.get(key)! >= request.abandonedAt &&
      !cluster.fullSince(request.sentAt)
    ) {
      referee.fail('7: nothing is left behind', `a late request made ${key} after its clean-up`);
    }
    const entry: Entry = {
      name,
      key,
      token,
      lease,
      value: row.value,
      mode: JSON.parse(row.value).mode,
      process: request.process,
      ttlMs: cluster.database.leases.describe(lease)!.ttlSeconds * 1000,
      createdAt: scheduler.now,
    };
    this.entries.push(entry);
    this.#history.set(`${name} ${token}`, entry);
    // The client cannot know of these until it next compares its keys with etcd's.
    const unheardOf = request.arrivals > 1 || cluster.fullSince(request.sentAt);
    this.abandon(entry, unheardOf ? entry.ttlMs : 0);
    return entry;
  }

  #remove({ row }: Change): Entry {
    const { cause } = this.world.cluster;
    const index = this.entries.findIndex(({ key }) => key === row.key);
    const entry = this.entries.splice(index, 1)[0]!;
    const forced = cause === 'operator' || this.condemned.has(`${entry.name} ${entry.token}`);
    entry.removed = forced ? 'by force' : 'otherwise';
    entry.reprieve?.();
    this.#lastLeftAt.set(entry.name, this.world.scheduler.now);
    if (!forced && typeof cause !== 'string') {
      // A lease's revocation takes every entry with it, however young.
      const stale = cause.sentAt < entry.createdAt && cause.label !== 'revoke';
      if (cause.process !== entry.process || (stale && entry.caller)) {
        const detail = `${cause.process.name} deleted ${shortKey(entry.key)} of ${entry.token}`;
        this.world.referee.fail('5: a caller touches only its own entry', detail);
      }
    }
    entry.caller?.entryRemoved(entry);
    return entry;
  }

  #clear(name: string): void {
    const queue = this.entries.filter((entry) => entry.name === name);
    for (const [place, entry] of queue.entries()) {
      const room = { exclusive: 1, semaphore: this.world.plan.permits }[entry.mode] ?? Infinity;
      if (place >= room || queue[0]!.mode !== entry.mode) return;
      if (entry.clearAt !== undefined) continue;
      entry.clearAt = this.world.scheduler.now;
      entry.caller?.entryCleared();
    }
  }
}
