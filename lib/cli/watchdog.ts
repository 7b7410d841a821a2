import { spawn } from 'node:child_process';
import type { Family, Lineage } from './family';

/** One line of the watchdog's input. Each replaces the last. */
export interface Order {
  readonly lineage: Lineage;
  readonly graceMs: number;
  /** When to stop the family, by {@link machineNow}. */
  readonly until: number;
  /** When to send SIGKILL at the latest, since the lock can pass on soon after. */
  readonly killBy: number;
}

/** Monotonic milliseconds, the same in every process of the machine. */
export const machineNow = () => Number(process.hrtime.bigint()) / 1e6;

/** Sends SIGTERM now, and SIGKILL when the order says. */
export function carryOut({ graceMs, killBy }: Order, family: Family): Promise<void> {
  return family.stop(Math.min(graceMs, killBy - machineNow()));
}

/**
 * A second process, which stops the child when its input ends or its last order runs out. So the
 * child does not outlast the lock even where this process is killed or frozen. It has a session of
 * its own, where no signal to this one's group can reach it.
 */
export class Watchdog {
  readonly exited: Promise<void>;
  readonly #process = spawn(process.execPath, [require.resolve('./watchdog-main')], {
    detached: true,
    stdio: ['pipe', 'ignore', 'ignore'],
    env: { ...process.env, NODE_OPTIONS: undefined },
  });
  #until = Infinity;

  constructor() {
    this.#process.stdin.on('error', () => undefined); // It has exited, which is noticed below.
    this.exited = new Promise<unknown>((resolve) => {
      this.#process.on('exit', resolve).on('error', resolve);
    }).then(() => this.trigger());
  }

  /** Whether it may have begun to stop the child, or can no longer be relied on to. */
  get triggered(): boolean {
    return machineNow() >= this.#until;
  }

  order(order: Order): void {
    this.#process.stdin.write(`${JSON.stringify(order)}\n`);
    // Asked after the write: only an order that was sent in time is sure to be read in time.
    if (this.triggered) this.trigger();
    else this.#until = order.until;
  }

  /** Has it stop the child now, and then exit. */
  trigger(): void {
    this.#until = -Infinity;
    this.#process.stdin.end();
  }

  /** Ends it, and leaves the child's descendants as they are. */
  dismiss(): void {
    this.#process.kill('SIGKILL');
  }
}
