import { onAbort } from '../abort';
import { Alarm } from '../clock';
import { LockClosedError, type LossReason } from '../errors';
import { LinkedList, type ListNode } from '../linked-list';
import { Inspector } from '../queue/inspect';
import type { Keys } from '../queue/keys';
import { Queues } from '../queue/queues';
import type { Requester } from '../requests/requester';
import { announceConnection, type EventSource } from './events';
import { RunRecords } from './run-records';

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
  readonly #cleanUps = new Set<Promise<void>>();
  #onLastHoldEnded: (() => void) | undefined;

  constructor(
    readonly emitter: EventSource,
    readonly requester: Requester,
    readonly keys: Keys,
    readonly holder: string,
  ) {
    this.queues = new Queues(requester, keys);
    this.inspector = new Inspector(requester, this.queues.batcher, keys);
    this.runRecords = new RunRecords(this.queues, holder);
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

  /** Makes `close` wait for a clean-up, which must end in bounded time and never reject. */
  finishBeforeClose(cleanUp: Promise<void>): void {
    this.#cleanUps.add(cleanUp);
    void cleanUp.then(() => this.#cleanUps.delete(cleanUp));
  }

  async close(graceMs: number): Promise<void> {
    const { clock } = this.requester;
    this.queues.stopAccepting();
    this.#closing.abort(new LockClosedError());
    if (this.#holds.first) {
      const grace = new Alarm(clock, () => {
        for (const hold of this.holds) hold.lose('closed');
      });
      grace.ringBy(clock.now() + graceMs);
      await new Promise<void>((resolve) => (this.#onLastHoldEnded = resolve));
      grace.cancel();
    }
    await Promise.all([this.queues.close(), ...this.#cleanUps]);
    this.requester.close();
  }
}
