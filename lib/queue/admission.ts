import type { Deadline } from '../requests/deadline';
import type { KeyValue } from '../store/store';
import { Limiter } from './limiter';

/** etcd loads a whole queue for each read of it, so further callers of a name wait in memory. */
const MAX_WAITERS_PER_NAME = 16;
/** Enough to fill every transaction in flight. A flood of callers then takes leases gradually. */
const MAX_JOINING = 1024;

/** The limits on one name, which are kept while any caller uses it. */
class NameLimits {
  /** The callers that wait in this queue in etcd, or are about to. */
  readonly waiters = new Limiter(MAX_WAITERS_PER_NAME);
  /** Two joins in one transaction would share a token, and in two they could change places. */
  readonly joining = new Limiter(1);
  callers = 0;
  /** How many of them wait in memory for a place among the `waiters`. */
  heldBack = 0;
  /** For each caller that is waiting in this queue in etcd, an entry that is in its way. */
  obstacles: Map<object, KeyValue> | undefined;

  constructor(readonly name: string) {}
}

/** The limits of each client that has a caller at present. */
const inUse = new Set<AdmissionLimits>();

/** Whether any caller in this process, of whichever client, is acquiring a lock of this name. */
export function isAwaitedInProcess(name: string): boolean {
  return [...inUse].some((limits) => limits.callersOf(name) > 0);
}

const isFull = ({ waiters }: NameLimits) => waiters.full;
const NO_OBSTACLES: readonly never[] = [];
const NO_NAMES: readonly NameLimits[] = [];

/** The limits on how many of a client's callers are in etcd's queues, or are joining them. */
export class AdmissionLimits {
  readonly joining = new Limiter(MAX_JOINING);
  readonly #byName = new Map<string, NameLimits>();

  /** How many callers are acquiring this name, in etcd or in memory. */
  callersOf(name: string): number {
    return this.#byName.get(name)?.callers ?? 0;
  }

  retain(name: string): NameLimits {
    if (this.#byName.size === 0) inUse.add(this);
    let limits = this.#byName.get(name);
    if (!limits) this.#byName.set(name, (limits = new NameLimits(name)));
    limits.callers++;
    return limits;
  }

  release(limits: NameLimits): void {
    if (--limits.callers === 0) this.#byName.delete(limits.name);
    if (this.#byName.size === 0) inUse.delete(this);
  }
}

/** One caller's way through the {@link AdmissionLimits}. */
export class Admission {
  readonly #limits: AdmissionLimits;
  readonly #names: readonly NameLimits[];
  /** The names among whose waiters it is counted. */
  #waitsIn = NO_NAMES;
  /** How many limiters it is in while it joins: those of its names, and then the client's. */
  #joining = 0;
  /** The name whose earlier waiters last kept this caller in memory. */
  #heldBackBy: NameLimits | undefined;
  #waitedToJoin = false;

  /** `names` must be sorted. All callers then enter limiters in one order, and none can deadlock. */
  constructor(limits: AdmissionLimits, names: readonly string[]) {
    this.#limits = limits;
    this.#names = names.map((name) => limits.retain(name));
  }

  /** What the earlier waiters that kept this caller in memory are themselves waiting for. */
  get obstacle(): { name: string; by: KeyValue } | undefined {
    const limits = this.#heldBackBy;
    const [by] = limits?.obstacles?.values() ?? [];
    return limits && by && { name: limits.name, by };
  }

  /** Whether it has had to wait in memory for this client's other callers. */
  get waitedToJoin(): boolean {
    return this.#waitedToJoin || this.#heldBackBy !== undefined;
  }

  /** Whether another caller is joining one of these queues right now. */
  get contended(): boolean {
    return this.#names.some(({ joining }) => joining.full);
  }

  /** How many callers wait in memory for the name at this place among its names. */
  heldBackAt(index: number): number {
    return this.#names[index]?.heldBack ?? 0;
  }

  /**
   * Waits in memory for its turn at each name that has its fill of waiters. Meanwhile it counts
   * against no other name, since it is not in that queue and blocks no one there. Having had its
   * turn at a name it does not wait there again, or two busy names could keep it out for ever.
   */
  becomeWaiter(deadline: Deadline): Promise<void> | undefined {
    if (this.#names.some(isFull)) return this.#waitInMemory(deadline);
    this.#countAsWaiter();
    return undefined;
  }

  async #waitInMemory(deadline: Deadline): Promise<void> {
    const remaining = [...this.#names];
    for (let index; (index = remaining.findIndex(isFull)) >= 0;) {
      const [full] = remaining.splice(index, 1) as [NameLimits];
      this.waitOnlyIn([]);
      this.#heldBackBy = full;
      full.heldBack++;
      try {
        await full.waiters.waitToEnter(deadline);
      } finally {
        full.heldBack--;
      }
      this.#waitsIn = [full];
    }
    this.#countAsWaiter();
  }

  #countAsWaiter(): void {
    for (const name of this.#names) if (!this.#waitsIn.includes(name)) name.waiters.enter();
    this.#waitsIn = this.#names;
  }

  /** Goes on counting against the names at these indexes, and stops counting against the others. */
  waitOnlyIn(indexes: readonly number[]): void {
    const counted = this.#waitsIn;
    this.#waitsIn = counted.filter((name) => indexes.includes(this.#names.indexOf(name)));
    for (const name of counted) if (!this.#waitsIn.includes(name)) name.waiters.leave();
  }

  /** Waits until no other caller is joining these queues. Each does so for about one round trip. */
  startJoining(deadline: Deadline): Promise<void> | undefined {
    for (; this.#joining <= this.#names.length; this.#joining++) {
      const limiter = this.#joiningLimiter(this.#joining);
      if (limiter.full) return this.#waitToJoin(limiter, deadline);
      limiter.enter();
    }
    return undefined;
  }

  async #waitToJoin(limiter: Limiter, deadline: Deadline): Promise<void> {
    this.#waitedToJoin = true;
    await limiter.waitToEnter(deadline);
    this.#joining++;
    await this.startJoining(deadline);
  }

  #joiningLimiter(index: number): Limiter {
    return index < this.#names.length
      ? (this.#names[index] as NameLimits).joining
      : this.#limits.joining;
  }

  /** Notes what it found in its way when it joined, for the sake of those who wait behind it. */
  noteObstacles(obstacles: readonly { index: number; oldest: KeyValue }[] = NO_OBSTACLES): void {
    for (const name of this.#names) name.obstacles?.delete(this);
    for (const { index, oldest } of obstacles) {
      const name = this.#names[index];
      if (name) (name.obstacles ??= new Map()).set(this, oldest);
    }
  }

  stopJoining(): void {
    while (this.#joining > 0) this.#joiningLimiter(--this.#joining).leave();
  }

  end(): void {
    this.noteObstacles();
    this.stopJoining();
    for (const name of this.#waitsIn) name.waiters.leave();
    for (const name of this.#names) this.#limits.release(name);
  }
}
