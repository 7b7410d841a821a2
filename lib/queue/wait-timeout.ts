import { Alarm } from '../clock';
import { LockHeldError, LockUnavailableError } from '../errors';
import { Deadline } from '../requests/deadline';
import type { KeyValue } from '../store/store';
import type { Admission } from './admission';
import { entryValueOf } from './entry-value';
import type { Obstacle } from './queue-reader';
import type { Queues } from './queues';
import { readFront } from './reads';
import type { AcquireRequest } from './request';

/** A waiter reads only the entries near it, so this long before it gives up it asks who holds. */
const LAST_READ_MS = 100;

/** The deadline of an acquisition, and what it takes to name the true cause of a timeout. */
export class WaitTimeout {
  readonly deadline: Deadline;
  /** The name that the caller waits for in etcd, and the entry nearest its front that was seen. */
  #blocked: { readonly name: string | undefined; readonly by: KeyValue } | undefined;
  readonly #lastRead: Alarm | undefined;

  constructor(
    private readonly queues: Queues,
    private readonly request: AcquireRequest,
    private readonly admission: Admission,
  ) {
    this.deadline = new Deadline(queues.requester, queues.deadlines, request, () => this.#error());
    const { timeoutMs = Infinity, waits } = request;
    if (!waits || timeoutMs === Infinity) return;
    this.#lastRead = new Alarm(queues.clock, () => void this.#readHolder().catch(() => undefined));
    this.#lastRead.scheduleAt(
      queues.clock.now() + timeoutMs - Math.min(LAST_READ_MS, timeoutMs / 2),
    );
  }

  blockedBy({ index, oldest }: Obstacle): void {
    this.#blocked = { name: this.request.names[index], by: oldest };
  }

  heldError(obstacle: KeyValue): LockHeldError {
    const { name, waits, timeoutMs = 0, holder } = this.request;
    return new LockHeldError(name, entryValueOf(obstacle).holder, waits ? timeoutMs : 0, holder);
  }

  end(): void {
    this.deadline.end();
    this.#lastRead?.cancel();
  }

  #error(): Error {
    const { outage, store } = this.queues.requester;
    const { timeoutMs = 0 } = this.request;
    const blocked = this.#blocked ?? this.admission.obstacle;
    if (blocked && !outage.failure) return this.heldError(blocked.by);
    const answering = !outage.failure && outage.lastAnswerAt > this.deadline.since + timeoutMs / 2;
    if (!answering || !this.admission.waitedToJoin) return this.deadline.noAnswer(timeoutMs);
    const problem =
      `is answering, but this client's earlier callers were still joining their queues after ` +
      `${timeoutMs} ms. Make fewer calls at a time, or raise timeoutMs.`;
    return new LockUnavailableError(store.hosts, problem);
  }

  async #readHolder(): Promise<void> {
    const { batcher, keys } = this.queues;
    // The waiters ahead may time out just before this caller, and what they knew goes with them.
    const name = (this.#blocked ??= this.admission.obstacle)?.name;
    if (name === undefined) return;
    const snapshot = await batcher.read([readFront(keys.queue(name))], this.deadline);
    const front = snapshot?.found[0]?.[0];
    if (front) this.#blocked = { name, by: front };
  }
}
