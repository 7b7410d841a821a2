import { isDeepStrictEqual } from 'node:util';
import type { Timer } from '../clock';
import type { ClientContext } from '../locks/client-context';
import { readStopwatch, type StopwatchTime } from '../locks/runs/cluster-stopwatch';
import { agree, castVote, RENEW_SECONDS, TOLERANCE_MS } from './clock-vote';
import type { Agreement, Ballot } from './clock-vote';
import { StoredValue, type Version } from './stored-value';

/** Says how a time that was read from the shared clock is to be corrected later. */
export interface ClockVersion {
  /** The create revision of the clock's key. */
  readonly id: number;
  readonly offsetMs: number;
  readonly correctionMs: number;
}

/** A reading of the shared clock. */
export interface SharedTime {
  /** In milliseconds since 1970: by this replica's clock while that agrees, else by the monotonic one. */
  now(): number;
  readonly version: ClockVersion;
  /** How far this replica's own clock is ahead, or zero where it is not known to disagree. */
  readonly aheadMs: number;
  /** Whether it is behind this replica's clock, and has yet to make up for time that etcd lost. */
  readonly mayBeBehind: boolean;
}

/** The three clocks, read at about one moment. */
interface Sample extends StopwatchTime {
  readonly wall: number;
  readonly monotonic: number;
}

/** A sample that took longer, as across a pause, could make a true clock seem wrong. */
const MAX_SAMPLE_MS = (TOLERANCE_MS * 2) / 3;

/** How far a monotonic clock may be out, as a share of the time that it measures. */
const MAX_DRIFT = 0.1;

/** What `time`, read at the version `then`, is after the corrections that have been made since. */
export function corrected(time: number, then: ClockVersion, now: ClockVersion): number {
  if (then.id === now.id) return time + now.correctionMs - then.correctionMs;
  // An operator has deleted the key, to have a wrong time replaced.
  return agree(now.offsetMs, then.offsetMs) ? time : time + now.offsetMs - then.offsetMs;
}

const clocks = new WeakMap<ClientContext, SharedClock>();

/** The time by which all schedules under a prefix are due. No single wrong clock can move it. */
export class SharedClock {
  readonly #stored: StoredValue<Agreement>;
  readonly #voter = Math.random().toString(36).slice(2);
  /** The last time that was read while the stopwatch was known to have lost none. */
  #lastGood: { time: number; monotonic: number; version: ClockVersion } | undefined;
  #users = 0;
  #renewal: { timer: Timer; controller: AbortController } | undefined;

  /** A client has one vote, however many schedules it runs. */
  static of(context: ClientContext): SharedClock {
    const clock = clocks.get(context) ?? new SharedClock(context);
    clocks.set(context, clock);
    return clock;
  }

  private constructor(private readonly context: ClientContext) {
    this.#stored = new StoredValue(context, context.keys.internal('schedule-clock', 'agreement'));
  }

  /** Renews this client's vote, during long runs too, until the returned function is called. */
  keepVoting(): () => void {
    if (this.#users++ === 0) this.#renewLater(new AbortController());
    return () => {
      if (--this.#users > 0) return;
      this.#renewal?.timer.cancel();
      this.#renewal?.controller.abort();
    };
  }

  /** Votes, and reads the result. */
  async read(signal: AbortSignal): Promise<SharedTime> {
    for (;;) {
      const stored = await this.#stored.read({ signal });
      const sample = await this.#sample(signal);
      const ballot = this.#ballot(stored, sample);
      const agreement = castVote(stored.value, ballot, sample);
      const current = isDeepStrictEqual(agreement, stored.value)
        ? stored
        : await this.#stored.replace(stored, agreement, { signal });
      if (current) return this.#timeOf(current.createRevision, agreement, ballot, sample);
    }
  }

  #renewLater(controller: AbortController): void {
    const timer = this.context.queues.clock.after((RENEW_SECONDS * 1000) / 2, () => {
      // A schedule's own reads report any failure that lasts.
      void Promise.allSettled([this.read(controller.signal)]).then(() => {
        if (!controller.signal.aborted) this.#renewLater(controller);
      });
    });
    this.#renewal = { timer, controller };
  }

  #sample(signal: AbortSignal): Promise<Sample> {
    const { requester, keys } = this.context;
    return requester.call(async (store) => {
      for (;;) {
        const [wall, monotonic] = [Date.now(), requester.clock.now()];
        const stopwatch = await readStopwatch(store, keys);
        const tookMs = requester.clock.now() - monotonic;
        if (tookMs <= MAX_SAMPLE_MS || signal.aborted) return { ...stopwatch, wall, monotonic };
      }
    }, signal);
  }

  /**
   * Where the stopwatch has lost time, the vote makes up for it. A replica that has been running
   * throughout knows how much that was from its monotonic clock, and asks for no more.
   */
  #ballot({ value, createRevision: id }: Version<Agreement>, sample: Sample): Ballot {
    const stopwatchMs = sample.seconds * 1000;
    const own = { voter: this.#voter, offsetMs: sample.wall - stopwatchMs, sawLostTime: false };
    const last = this.#lastGood;
    if (!value || last?.version.id !== id) return own;
    const then = corrected(last.time, last.version, { ...value, id });
    const passedMs = sample.monotonic - last.monotonic;
    const carriedMs = Math.round(then + passedMs - stopwatchMs);
    const sawLostTime = sample.epoch !== value.epoch || carriedMs > value.offsetMs + TOLERANCE_MS;
    if (!sawLostTime) return own;
    const isPlausible = Math.abs(own.offsetMs - carriedMs) <= TOLERANCE_MS + passedMs * MAX_DRIFT;
    return { ...own, offsetMs: isPlausible ? own.offsetMs : carriedMs, sawLostTime };
  }

  #timeOf(id: number, agreement: Agreement, ballot: Ballot, sample: Sample): SharedTime {
    const { clock } = this.context.queues;
    const { wall, monotonic } = sample;
    const { offsetMs, correctionMs } = agreement;
    // Until every vote has been renewed after an election, the agreed time may be behind. A replica
    // that saw how much time was lost goes by that. Any other cannot tell that its own clock is wrong.
    const isSettled = agreement.epoch === sample.epoch;
    const isSure = isSettled || ballot.sawLostTime;
    const best = sample.seconds * 1000 + (isSure && !isSettled ? ballot.offsetMs : offsetMs);
    // The stopwatch counts whole seconds, so a clock that agrees with it is the more exact.
    const time = agree(wall, best) ? wall : best;
    const version = { id, offsetMs, correctionMs };
    if (isSettled) this.#lastGood = { time, monotonic, version };
    const now = () => {
      const [own, carried] = [Date.now(), time + Math.floor(clock.now() - monotonic)];
      return time === wall && agree(own, carried) ? own : carried;
    };
    return { now, version, aheadMs: isSure ? wall - time : 0, mayBeBehind: !isSure && wall > time };
  }
}
