import { onAbort } from '../abort';
import { Alarm, waitAtMost } from '../clock';
import { LockClosedError, type LossReason } from '../errors';
import { LinkedList, type ListNode } from '../linked-list';
import { Inspector } from '../queue/inspect';
import type { Keys } from '../queue/keys';
import { Queues } from '../queue/queues';
import type { Requester } from '../requests/requester';
import { FAILOVER_MS } from '../store/store';
import { announceConnection, type EventSource } from './events';
import { RunRecords } from './runs/run-records';

/** A hold whose entry has not been deleted yet. */
export interface OpenHold {
  readonly names: readonly string[];
  checkHeld(): boolean;
  lose(reason: LossReason): void;
  release(): Promise<void>;
}

/** What a client shares with its locks and keeps from its users. */
export class ClientContext {
  readonly queues: Queues;
  readonly inspector: Inspector;
  readonly runRecords: RunRecords;
  readonly #closing = new AbortController();
  readonly #holds = new LinkedList<OpenHold>();
  readonly #unfinished = new Set<Promise<unknown>>();
  #onLastHoldEnded: (() => void) | undefined;

  constructor(
    readonly emitter: EventSource,
    readonly requester: Requester,
    readonly keys: Keys,
    readonly holder: string,
  ) {
    this.queues = new Queues(requester, keys);
    this.inspector = new Inspector(requester, this.queues.batcher, keys);
    this.runRecords = new RunRecords(this.queues);
    requester.store.listen?.({
      connected: (host) => announceConnection(emitter, 'connected', { host }),
      disconnected: (host, error) => announceConnection(emitter, 'disconnected', { host, error }),
      replaced: (error) => this.queues.onClusterReplaced(error),
    });
  }

  /** Aborts when `close` is first called, with the holds still in place. */
  get closing(): AbortSignal {
    return this.#closing.signal;
  }

  get holds(): OpenHold[] {
    return this.#holds.toArray();
  }

  /** A signal that aborts with the caller's, with `closing`, or at `end`, which must be called. */
  untilClosing(signal: AbortSignal | undefined): { signal: AbortSignal; end: () => void } {
    // On Node 20, `AbortSignal.any` leaves a reference in a long-lived source at every call.
    const controller = new AbortController();
    const stops = [signal, this.closing].map(
      (source) => source && onAbort(source, () => controller.abort(source.reason)),
    );
    const end = () => {
      for (const stop of stops) stop?.();
      controller.abort();
    };
    return { signal: controller.signal, end };
  }

  /** Makes `close` wait for the hold, until it is unregistered. */
  register(hold: OpenHold): ListNode<OpenHold> {
    return this.#holds.push(hold);
  }

  unregister(node: ListNode<OpenHold>): void {
    this.#holds.remove(node);
    if (!this.#holds.first) this.#onLastHoldEnded?.();
  }

  /** Makes `close` wait a moment for work that would otherwise leave something behind in etcd. */
  finishBeforeClose<T>(work: Promise<T>): Promise<T> {
    this.#unfinished.add(work);
    return work.finally(() => this.#unfinished.delete(work));
  }

  async close(graceMs: number): Promise<void> {
    const { clock } = this.requester;
    this.queues.stopAccepting();
    this.#closing.abort(new LockClosedError());
    if (this.#holds.first) {
      const grace = new Alarm(clock, () => {
        for (const hold of this.holds) hold.lose('closed');
      });
      grace.scheduleAt(clock.now() + graceMs);
      await new Promise<void>((resolve) => (this.#onLastHoldEnded = resolve));
      grace.cancel();
    }
    await Promise.all([this.queues.close(), waitAtMost(clock, FAILOVER_MS, this.#finishWork())]);
    this.requester.close();
  }

  /** Work that fails can start more, to undo what it did. */
  async #finishWork(): Promise<void> {
    while (this.#unfinished.size > 0) await Promise.allSettled(this.#unfinished);
  }
}
