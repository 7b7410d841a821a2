import { onAbort } from '../abort';
import { Alarm } from '../clock';
import { LockHeldError } from '../errors';
import type { Place } from '../line';
import type { Caller } from '../requests/requester';
import { StoreError, type KeyValue } from '../store/store';
import { labelOf } from './claim';
import { readFront } from './parts';
import type { Queues } from './queues';
import type { Request } from './request';

/** A waiter sees only the entries near it, so this long before it gives up it asks who holds. */
const LAST_LOOK_MS = 100;
/** Fewer joins in a row can go unanswered by the ordinary loss of one member after another. */
const MAX_UNANSWERED_JOINS = 4;

/** All that ends a wait early: its signal, its timeout, an outage, and the client's closing. */
export class Patience implements Caller {
  readonly startedAt: number;
  /** The entry nearest the front that was last seen in the caller's way. */
  obstacle: KeyValue | undefined;
  #over = false;
  /** The joins in a row that went unanswered, and when the first was known to have. */
  #unanswered: { joins: number; readonly since: number } | undefined;
  #place: Place<Caller> | undefined;
  #alarm: Alarm | undefined;
  #stopListening: (() => void) | undefined;

  constructor(
    private readonly queues: Queues,
    private readonly request: Request,
    private readonly waiter: { stop(): void },
  ) {
    this.startedAt = request.startedAt;
  }

  get over(): boolean {
    return this.#over;
  }

  start(): void {
    const { signal, timeoutMs } = this.request;
    this.#place = this.queues.link.attend(this);
    if (timeoutMs > 0 && timeoutMs < Infinity) {
      const deadline = this.startedAt + timeoutMs;
      this.#ringAt(deadline - Math.min(LAST_LOOK_MS, timeoutMs / 2), () => {
        this.#ringAt(deadline, () => this.fail(this.#timedOut()));
        this.#lookForHolder().catch(() => undefined);
      });
    }
    if (signal) this.#stopListening = onAbort(signal, () => this.fail(signal.reason));
  }

  end(): void {
    this.#over = true;
    if (this.#place) this.queues.link.dismiss(this.#place);
    this.#alarm?.cancel();
    this.#stopListening?.();
  }

  fail(error: unknown): void {
    if (this.#over) return;
    this.end();
    this.waiter.stop();
    this.request.failed(error);
  }

  joinAnswered(): void {
    this.#unanswered = undefined;
  }

  /** A network that drops only large packets answers all else, so etcd never counts as silent. */
  joinUnanswered(): void {
    const { link } = this.queues;
    const now = link.clock.now();
    const run = (this.#unanswered ??= { joins: 0, since: now });
    if (++run.joins < MAX_UNANSWERED_JOINS || now - run.since < link.patienceMs) return;
    this.fail(this.#unavailable(link.patienceMs));
  }

  heldBy(obstacle: KeyValue): LockHeldError {
    const { name, timeoutMs, holder } = this.request;
    return new LockHeldError(name, labelOf(obstacle).holder, timeoutMs, holder);
  }

  #timedOut(): Error {
    const { link } = this.queues;
    if (this.obstacle && !link.down) return this.heldBy(this.obstacle);
    return this.#unavailable(this.request.timeoutMs);
  }

  #unavailable(ms: number): Error {
    const { link } = this.queues;
    if (link.down || !this.#unanswered) return link.unavailable(ms);
    const problem = 'it answered other requests, but none to join the queue';
    return link.unavailable(ms, new StoreError('unanswered', problem));
  }

  async #lookForHolder(): Promise<void> {
    const reads = this.request.names.map((name) => readFront(this.queues.keys.queue(name)));
    const fronts = (await this.queues.batcher.read(reads, () => !this.#over))?.view.flat() ?? [];
    const [oldest] = fronts.sort((a, b) => a.createRevision - b.createRevision);
    this.obstacle = oldest ?? this.obstacle;
  }

  #ringAt(at: number, ring: () => void): void {
    this.#alarm = new Alarm(this.queues.link.clock, ring);
    this.#alarm.ringBy(at);
  }
}
