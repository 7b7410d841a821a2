import { waitAtMost } from '../clock';
import type { LockConfig } from '../locks/config';
import { PartitionMovedError } from './errors';
import type { Layout } from './layout';
import { Membership } from './membership';
import { PartitionRunner, type Task } from './runner';

/** How long a worker that leaves keeps working, for the next owners to join the queues. */
const SUCCESSOR_WAIT_MS = 1000;

/** What one call of `run` does with each partition. */
export type TaskOf<Partition> = (partition: Partition) => Omit<Task, 'onRefusal'>;

/** One call of `run`: a member of the group, with a runner for each partition that it is given. */
export class Worker<Partition extends number | string> {
  readonly #group: LockConfig<string>;
  readonly #layout: Layout<Partition>;
  readonly #taskOf: TaskOf<Partition>;
  readonly #membership: Membership;
  /** By the partition's place in the layout. */
  readonly #runners = new Map<number, { name: string; runner: PartitionRunner }>();
  readonly #refused = new AbortController();

  constructor(group: LockConfig<string>, layout: Layout<Partition>, taskOf: TaskOf<Partition>) {
    this.#group = group;
    this.#layout = layout;
    this.#taskOf = taskOf;
    this.#membership = new Membership(group, layout, (share) => this.#adopt(share));
  }

  /** Works until the signal aborts or the client closes. Rejects where etcd refuses a request. */
  async run(callerSignal: AbortSignal | undefined): Promise<void> {
    const { signal: stopping, end } = this.#group.context.untilClosing(callerSignal);
    const signal = AbortSignal.any([stopping, this.#refused.signal]);
    await this.#membership.stay(signal).catch((error: unknown) => this.#refused.abort(error));
    const wasAsked = stopping.aborted && signal.reason === stopping.reason;
    end();
    await this.#leave(signal.reason);
    if (!wasAsked) throw signal.reason;
  }

  #adopt(share: ReadonlySet<number>): void {
    for (const [place, { name, runner }] of this.#runners) {
      if (!runner.shouldOwn() || share.has(place)) continue;
      runner.pursue({ is: 'hand-over', reason: new PartitionMovedError(name) });
    }
    for (const place of share) this.#runnerAt(place).pursue({ is: 'own' });
  }

  #runnerAt(place: number): PartitionRunner {
    const known = this.#runners.get(place);
    if (known) return known.runner;
    const task = this.#taskOf(this.#layout.partitions[place] as Partition);
    const onRefusal = (error: unknown) => this.#refused.abort(error);
    const runner = new PartitionRunner({ ...task, onRefusal });
    this.#runners.set(place, { name: task.config.name, runner });
    return runner;
  }

  /** The worker's entry is being deleted by now, which has the others queue for its partitions. */
  async #leave(reason: unknown): Promise<void> {
    const runners = [...this.#runners.values()].map(({ runner }) => runner);
    for (const runner of runners) runner.pursue({ is: 'hand-over', reason });
    const idle = Promise.all(runners.map((runner) => runner.whenIdle()));

    const waiting = new AbortController();
    const noOneToWaitFor = Promise.race([idle, this.#membership.untilEmpty(waiting.signal)]);
    await waitAtMost(this.#group.context.requester.clock, SUCCESSOR_WAIT_MS, noOneToWaitFor);
    waiting.abort();

    for (const runner of runners) runner.pursue({ is: 'stop', reason });
    await idle;
    await this.#membership.release();
  }
}
