// The memory that the main thread and the heartbeat thread share for one delegation. A blocked event
// loop receives no messages, so all that the two must tell each other goes through these cells.
import type { LeaseId } from '../../store/store';

/** Times are kept in ticks since the delegation began, so that 32 bits last for eight months. */
const TICK_MS = 10;
const MAX_TICKS = 2 ** 31 - 1;
/** Values that lie below every time. */
const [NEVER, EVICTED, RECLAIMED] = [-MAX_TICKS, -MAX_TICKS + 1, -MAX_TICKS + 2];

const LEASE = { flags: 0, renewedAt: 1, nextIdHigh: 2, nextIdLow: 3, nextTerm: 4, size: 5 };
const FLAGS = { reclaimed: 1, accepted: 2, gone: 4, replaced: 8 };
const ENTRY = { claim: 0, dueAt: 1, missing: 2, progressAt: 3, size: 4 };

function toTicks(ms: number, round: (ticks: number) => number): number {
  return Math.max(Math.min(round(ms / TICK_MS), MAX_TICKS), RECLAIMED + 1);
}

/** Memory for a lease's cell, and for the cells of this many entries. */
export function allocateCells(entries: number): Int32Array {
  const size = (LEASE.size + entries * ENTRY.size) * Int32Array.BYTES_PER_ELEMENT;
  const memory = new Int32Array(new SharedArrayBuffer(size));
  memory[LEASE.renewedAt] = NEVER;
  for (let at = LEASE.size; at < memory.length; at += ENTRY.size) {
    memory[at + ENTRY.progressAt] = NEVER;
  }
  return memory;
}

abstract class Cell {
  /** @param since - When the delegation began, by the clock of the thread that uses this object. */
  constructor(
    protected readonly memory: Int32Array,
    protected readonly offset: number,
    readonly since: number,
  ) {}

  protected load(field: number): number {
    return Atomics.load(this.memory, this.offset + field);
  }

  protected store(field: number, value: number): void {
    Atomics.store(this.memory, this.offset + field, value);
  }

  protected loadTime(field: number): number | undefined {
    const ticks = this.load(field);
    return ticks === NEVER ? undefined : this.since + ticks * TICK_MS;
  }
}

/** How the renewal of a delegated lease stands. */
export class LeaseCell extends Cell {
  constructor(memory: Int32Array, since: number) {
    super(memory, 0, since);
  }

  /** Whether the event loop has turned, so that the main thread looks after the lease again. */
  get reclaimed(): boolean {
    return this.#has('reclaimed');
  }

  /** Whether the heartbeat thread got the lease in time to renew it. */
  get accepted(): boolean {
    return this.#has('accepted');
  }

  /** Whether etcd no longer has the lease. */
  get gone(): boolean {
    return this.#has('gone');
  }

  /** When the last renewal that counted was sent, or a little earlier. */
  get renewedAt(): number | undefined {
    return this.loadTime(LEASE.renewedAt);
  }

  /** The etcd lease to which the heartbeat thread moves the keys, if there has been an election. */
  get replacement(): { id: LeaseId; term: number } | undefined {
    if (!this.#has('replaced')) return undefined;
    const [high, low] = [this.load(LEASE.nextIdHigh), this.load(LEASE.nextIdLow) >>> 0];
    return { id: String((BigInt(high) << 32n) | BigInt(low)), term: this.load(LEASE.nextTerm) };
  }

  mark(flag: 'reclaimed' | 'accepted' | 'gone'): void {
    Atomics.or(this.memory, LEASE.flags, FLAGS[flag]);
  }

  /** Sets the `replacement`, once. False where the lease is reclaimed, and the main thread would miss it. */
  offerReplacement({ id, term }: { id: LeaseId; term: number }): boolean {
    this.store(LEASE.nextIdHigh, Number(BigInt(id) >> 32n));
    this.store(LEASE.nextIdLow, Number(BigInt.asIntN(32, BigInt(id))));
    this.store(LEASE.nextTerm, term);
    const open = this.load(LEASE.flags) & ~FLAGS.reclaimed;
    return Atomics.compareExchange(this.memory, LEASE.flags, open, open | FLAGS.replaced) === open;
  }

  markRenewed(sentAt: number): void {
    this.store(LEASE.renewedAt, toTicks(sentAt - this.since, Math.floor));
  }

  #has(flag: keyof typeof FLAGS): boolean {
    return (this.load(LEASE.flags) & FLAGS[flag]) !== 0;
  }
}

/**
 * How long one entry is wanted, and what has become of it.
 *
 * The main thread extends an entry's time or reclaims it, and the heartbeat thread evicts it, each by
 * an atomic exchange on one word. So the main thread either prevents an eviction or sees it.
 */
export class EntryCell extends Cell {
  constructor(memory: Int32Array, index: number, since: number) {
    super(memory, LEASE.size + index * ENTRY.size, since);
  }

  /** From when the entry may be deleted. */
  get dueAt(): number {
    return this.since + this.load(ENTRY.dueAt) * TICK_MS;
  }

  /** Whether the heartbeat thread has deleted the entry, or is about to. */
  get evicted(): boolean {
    return this.load(ENTRY.claim) === EVICTED;
  }

  /** Whether the heartbeat thread has found that someone else had deleted one of its keys. */
  get missing(): boolean {
    return this.load(ENTRY.missing) === 1;
  }

  get removed(): boolean {
    return this.evicted || this.missing;
  }

  /** When its work last reported progress. */
  get progressAt(): number | undefined {
    return this.loadTime(ENTRY.progressAt);
  }

  /** Takes over what an earlier delegation found. Only before the cell is shared. */
  inherit(earlier: EntryCell): void {
    if (earlier.evicted) this.store(ENTRY.claim, EVICTED);
    if (earlier.missing) this.markMissing();
  }

  keepUntil(at: number): void {
    const ticks = toTicks(at - this.since, Math.ceil);
    if (ticks === this.load(ENTRY.dueAt)) return;
    this.store(ENTRY.dueAt, ticks);
    this.#exchange(this.load(ENTRY.claim), ticks);
  }

  /** After this, the entry either is `evicted` already or never will be. */
  reclaim(): void {
    this.#exchange(this.load(ENTRY.claim), RECLAIMED);
  }

  /** Marks the entry for deletion if it was due by `now`, and returns whether it is `evicted`. */
  evictIfDue(now: number): boolean {
    const claim = this.load(ENTRY.claim);
    if (this.since + claim * TICK_MS <= now) this.#exchange(claim, EVICTED);
    return this.evicted;
  }

  markMissing(): void {
    this.store(ENTRY.missing, 1);
  }

  markProgress(at: number): void {
    this.store(ENTRY.progressAt, toTicks(at - this.since, Math.floor));
  }

  /** An eviction and a reclaim are both final. */
  #exchange(seen: number, next: number): void {
    if (seen === EVICTED || seen === RECLAIMED) return;
    Atomics.compareExchange(this.memory, this.offset + ENTRY.claim, seen, next);
  }
}
