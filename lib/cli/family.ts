import { setTimeout as sleep } from 'node:timers/promises';
import { hasMarker, liveProcesses, type Marker, type ProcessInfo } from './processes';

const POLL_MS = 25;

/** How to know a child's descendants, even those whose parents have ended. */
export interface Lineage {
  readonly marker: Marker;
  /** Absent until the child has started. `born` is undefined where it ended at once. */
  readonly child?: { readonly pid: number; readonly born: string | undefined };
}

export function signalProcess(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(pid, signal);
  } catch {
    // It has just ended, or has become another user's.
  }
}

/** A child and its descendants, which are known by their parent, their session or their marker. */
export class Family {
  /** When each member started, by its pid, which another process may have by the next look. */
  #known: ReadonlyMap<number, string | undefined>;

  constructor(readonly lineage: Lineage) {
    const { child } = lineage;
    this.#known = new Map(child && [[child.pid, child.born]]);
  }

  /** Waits until all have ended or `ms` have passed, and resolves to those that are left. */
  async wait(ms = Infinity): Promise<number[]> {
    for (const deadline = performance.now() + ms; ;) {
      const [members, leftMs] = [this.members(), deadline - performance.now()];
      if (members.length === 0 || leftMs <= 0) return members;
      await sleep(Math.min(POLL_MS, leftMs));
    }
  }

  /** Sends SIGTERM, and waits until all have ended or `ms` have passed. */
  async terminate(ms = Infinity): Promise<void> {
    for (const pid of this.members()) signalProcess(pid, 'SIGTERM');
    await this.wait(ms);
  }

  /** Sends SIGTERM, and SIGKILL to those that are left after `graceMs`. */
  async stop(graceMs: number): Promise<void> {
    await this.terminate(graceMs);
    // One may fork between being seen and being killed.
    for (const killed = new Set<number>(); ;) {
      const left = this.members().filter((pid) => !killed.has(pid));
      if (left.length === 0) return;
      for (const pid of left) {
        signalProcess(pid, 'SIGKILL');
        killed.add(pid);
      }
    }
  }

  /** Those who are alive. Each is known from then on, whatever becomes of its parent. */
  members(): number[] {
    const found = this.#find();
    // One look misses a process whose parent forks and exits during it, as a daemon's does.
    return found.length > 0 ? found : this.#find();
  }

  #find(): number[] {
    const all = liveProcesses();
    const { child, marker } = this.lineage;
    const reused = all.some((each) => each.pid === child?.pid && each.born !== child.born);
    const belongs = (each: ProcessInfo) =>
      this.#known.get(each.pid) === each.born ||
      (each.session === child?.pid && !reused) ||
      hasMarker(each, marker);

    const members = new Map(all.filter(belongs).map((each) => [each.pid, each.born]));
    for (const member of members.keys()) {
      for (const each of all) if (each.parent === member) members.set(each.pid, each.born);
    }
    this.#known = members;
    return [...members.keys()];
  }
}
