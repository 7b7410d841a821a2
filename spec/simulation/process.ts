import { LockClient } from '../../lib';
import { bootTimeClock } from '../../lib/boot-time';
import type { Clock, Timer } from '../../lib/clock';
import { contextOf } from '../../lib/locks/client';
import { OPTIMISTIC_AFTER } from '../../lib/queue/enqueue-history';
import { Network } from './network';
import type { Runner } from './scheduler';
import type { World } from './world';

/** What "at once" allows a process that nothing troubles: a watch, some round trips and a retry. */
export const PROMPT_MS = 1000;

/** A client with an entry has a timer at least this often. */
const LONGEST_TIMER_MS = 5200;

/** One program, with its client, its connection and a clock that runs a little fast or slow. */
export class Process implements Clock, Runner {
  readonly network: Network;
  readonly client: LockClient;
  pausedUntil = 0;
  readsFirst = false;
  /** Until when a fault of the network or of etcd can still affect it. */
  troubledUntil = -Infinity;
  /** After a suspension, until when its timers can still be behind. */
  timersLateUntil = 0;
  /** When an operator last revoked one of its leases. */
  leaseRevokedAt = -Infinity;
  closing = false;
  /** The library's timers, each of which would keep the program running. */
  timers = 0;
  readonly #rate: number;
  readonly now: () => number;
  #suspendedMs = 0;
  #calls = 0;
  #expectsExit: (() => void) | undefined;

  constructor(
    private readonly world: World,
    readonly name: string,
  ) {
    const { unavailableTimeoutMs } = world.plan;
    this.#rate = world.scheduler.pick([1, 0.97, 1.03]);
    const wall = () => world.scheduler.now * this.#rate;
    const monotonic = () => (world.scheduler.now - this.#suspendedMs) * this.#rate;
    this.now = world.sabotage?.ignoresUptime
      ? monotonic
      : bootTimeClock({ monotonic, wall, uptime: wall });
    this.now();
    this.network = new Network(world, this);
    this.client = new LockClient(
      { holder: name, unavailableTimeoutMs },
      { store: this.network, clock: this },
    );
  }

  after(ms: number, callback: () => void): Timer {
    const { scheduler } = this.world;
    let suspendedMs = this.#suspendedMs;
    const cancel = () => {
      if (event.run) this.timers--;
      event.run = undefined;
    };
    const ring = (): void => {
      // A timer stands still while the machine is suspended.
      const leftMs = dueAt + this.#suspendedMs - suspendedMs - scheduler.now;
      if (this.#suspendedMs > suspendedMs && leftMs > 0) {
        [dueAt, suspendedMs] = [scheduler.now + leftMs, this.#suspendedMs];
        event = scheduler.after(leftMs, ring, this);
        return;
      }
      cancel();
      callback();
    };
    let event = scheduler.after(Math.max(Math.ceil(ms), 1) / this.#rate, ring, this);
    let dueAt = event.at;
    this.timers++;
    return { cancel };
  }

  defer(callback: () => void): void {
    this.world.scheduler.after(0, callback, this);
  }

  sleep(ms: number): Promise<void> {
    return new Promise((resolve) => this.world.scheduler.after(ms / this.#rate, resolve, this));
  }

  pause(ms: number): void {
    const { scheduler, referee } = this.world;
    referee.log?.(`${this.name} is frozen for ${ms.toFixed()} ms`);
    this.pausedUntil = Math.max(this.pausedUntil, scheduler.now + ms);
    this.readsFirst = scheduler.random() < 0.5;
  }

  /** As a pause, except that its monotonic clock and its timers stand still. */
  suspend(ms: number): void {
    const { now } = this.world.scheduler;
    this.#suspendedMs += Math.max(now + ms - Math.max(this.pausedUntil, now), 0);
    this.pause(ms);
    this.timersLateUntil = this.pausedUntil + Math.min(this.#suspendedMs, LONGEST_TIMER_MS);
    this.trouble(this.timersLateUntil - now);
  }

  trouble(ms: number): void {
    this.troubledUntil = Math.max(this.troubledUntil, this.world.scheduler.now + ms);
  }

  /** A deadline: `ms` by its own clock from now, or from when it was last frozen. */
  running(ms: number): () => number {
    const { now } = this.world.scheduler;
    return () => Math.max(now, this.pausedUntil, this.timersLateUntil) + ms / this.#rate + 2;
  }

  /** A deadline: `ms` from now, or from the end of the last fault that touched it. */
  calm(ms: number): () => number {
    const { now } = this.world.scheduler;
    return () => Math.max(now, this.pausedUntil, this.troubledUntil) + ms;
  }

  /** Runs a part of the program after `ms`. */
  start(ms: number, task: () => Promise<unknown>): void {
    const { scheduler, referee } = this.world;
    const crashed = (error: unknown) =>
      referee.fail('8: nothing hangs or crashes', `${this.name} met ${error}`);
    scheduler.after(ms, () => void task().catch(crashed).finally(this.engage()), this);
  }

  /** It is busy until the returned function is called. Once idle, it must soon be free to exit. */
  engage(): () => void {
    const { referee } = this.world;
    const checkIdle = () => {
      if (this.timers + this.network.watches === 0) return;
      const left = `${this.timers} timers and ${this.network.watches} watches`;
      referee.fail('7: nothing is left behind', `${this.name} is idle, and has ${left}`);
    };
    // As though it had just found a long run of locks free, which no schedule has the time for.
    if (this.world.scheduler.random() < 0.3) {
      const { history } = contextOf(this.client).queues;
      for (let free = 0; free < OPTIMISTIC_AFTER; free++) history.record([]);
    }
    this.#calls++;
    this.#expectsExit?.();
    return () => {
      if (--this.#calls === 0) this.#expectsExit = referee.at(this.calm(PROMPT_MS), checkIdle);
    };
  }

  get busy(): boolean {
    return this.#calls > 0;
  }

  /** Until the returned function is called, the library must give up on a silent etcd in time. */
  expectAnswer(what: string): () => void {
    const { referee, plan } = this.world;
    // A waiter may have had no reason to ask until its next slow re-read.
    const ms = 1.05 * (plan.unavailableTimeoutMs + 5000) + PROMPT_MS;
    const due = this.running(ms);
    return referee.at(
      () => Math.max(due(), this.network.answeredAt + ms),
      () => referee.fail('8: nothing hangs or crashes', `${what} hangs on a silent etcd`),
    );
  }

  /** Awaits a call that must settle within `ms`, whatever etcd does. */
  async within<T>(ms: number, what: string, call: Promise<T>): Promise<T> {
    const { referee } = this.world;
    const late = () => referee.fail('8: nothing hangs or crashes', `${what} took over ${ms} ms`);
    return call.finally(referee.at(this.running(ms), late));
  }
}
