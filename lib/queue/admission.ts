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
  #waitsIn: readonly NameLimits[] = [];
  /** The limiters that it is in while it joins. */
  readonly #joining: Limiter[] = [];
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
  async becomeWaiter(deadline: Deadline): Promise<void> {
    const remaining = [...this.#names];
    for (let index; (index = remaining.findIndex(({ waiters }) => waiters.full)) >= 0;) {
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
    for (const name of this.#names) if (!this.#waitsIn.includes(name)) name.waiters.enter();
    this.#waitsIn = this.#names;
  }

  /** Stops counting against its other names, given by their places among its names. */
  waitOnlyIn(indexes: readonly number[]): void {
    const counted = this.#waitsIn;
    this.#waitsIn = counted.filter((name) => indexes.includes(this.#names.indexOf(name)));
    for (const name of counted) if (!this.#waitsIn.includes(name)) name.waiters.leave();
  }

  /** Waits until no other caller is joining these queues. Each does so for about one round trip. */
  async startJoining(deadline: Deadline): Promise<void> {
    while (this.#joining.length <= this.#names.length) {
      const limiter = this.#names[this.#joining.length]?.joining ?? this.#limits.joining;
      this.#waitedToJoin ||= limiter.full;
      if (limiter.full) await limiter.waitToEnter(deadline);
      else limiter.enter();
      this.#joining.push(limiter);
    }
  }

  /** Notes what it found in its way when it joined, for the sake of those who wait behind it. */
  noteObstacles(obstacles: readonly { index: number; oldest: KeyValue }[]): void {
    for (const [index, name] of this.#names.entries()) {
      const oldest = obstacles.find((each) => each.index === index)?.oldest;
      if (oldest) (name.obstacles ??= new Map()).set(this, oldest);
      else name.obstacles?.delete(this);
    }
  }

  stopJoining(): void {
    for (let limiter; (limiter = this.#joining.pop());) limiter.leave();
  }

  end(): void {
    this.noteObstacles([]);
    this.stopJoining();
    for (const name of this.#waitsIn) name.waiters.leave();
    for (const name of this.#names) this.#limits.release(name);
  }
}
