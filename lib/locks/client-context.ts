import { onAbort } from '../abort';
import { Alarm } from '../clock';
import { LockClosedError } from '../errors';
import { Inspector } from '../queue/inspect';
import type { Keys } from '../queue/keys';
import { Queues } from '../queue/queues';
import type { Requester } from '../requests/requester';
import type { LockEmitter } from './events';
import { Records } from './once-records';

/** What a client shares with its locks and keeps from its users. */
export class ClientContext {
  readonly queues: Queues;
  readonly inspector: Inspector;
  readonly records: Records;
  readonly #closing = new AbortController();
  /** How many holds and clean-ups `close` has to wait for. */
  #pending = 0;
  #onIdle: (() => void) | undefined;

  constructor(
    readonly emitter: LockEmitter,
    readonly requester: Requester,
    readonly keys: Keys,
    readonly holder: string,
  ) {
    this.queues = new Queues(requester, keys);
    this.inspector = new Inspector(requester, keys);
    this.records = new Records(requester, keys, holder);
  }

  /** Aborts when `close` is first called, with the holds still in place. */
  get closing(): AbortSignal {
    return this.#closing.signal;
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

  /** Makes `close` wait for the matching `letClose`. */
  keepOpen(): void {
    this.#pending++;
  }

  letClose(): void {
    if (--this.#pending === 0) this.#onIdle?.();
  }

  async close(graceMs: number): Promise<void> {
    this.queues.stopAccepting();
    this.#closing.abort(new LockClosedError());
    if (this.#pending > 0) {
      const grace = new Alarm(this.requester.clock, () => this.queues.loseHolds());
      grace.ringBy(this.requester.clock.now() + graceMs);
      await new Promise<void>((resolve) => (this.#onIdle = resolve));
      grace.cancel();
    }
    await this.queues.close();
    this.requester.close();
  }
}
