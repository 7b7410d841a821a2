import { LinkedList, type ListNode } from '../../linked-list';
import { StoreError } from '../store';
import { AwakeClock } from './awake-clock';
import { MAX_DEADLINE_MS, type Deadlines } from './deadlines';
import { OvertakenError } from './failures';

/** What decides how long a call is waited for. */
export interface CallProfile {
  /** Calls of one kind take about as long as each other. A `probe` tests the connection itself. */
  readonly kind: string;
  readonly failoverMs: number;
  /** The size of the request, where it can be large. */
  readonly bytes?: number;
}

/** A call that awaits its reply. Its times are those of an {@link AwakeClock}. */
export interface PendingCall {
  readonly profile: CallProfile;
  readonly abort: (error: Error) => void;
  readonly sentAt: number;
  /** The latest Raft term that was known when it was sent. */
  readonly term: number;
  /** Whether its reply has begun to arrive. */
  replying: boolean;
  /** When a probe that was sent after it was answered, the first time and the last. */
  overtaken: { readonly firstAt: number; readonly lastAt: number } | undefined;
}

/** What a monitor needs of its connection. */
export interface Monitored {
  readonly label: string;
  readonly bytesRead: number;
  /** A call is late, so the member should be probed. */
  late(): void;
  /** Nothing shows that the member works, so another should be looked for. Repeated each tick. */
  stalled(): void;
  /** Not a byte has arrived for as long as any member may take. */
  dead(error: StoreError): void;
}

/** A call is late after at least this long. After 1.5 times as long, its connection has stalled. */
const MIN_LATE_MS = 200;
/** The silence that ends a connection even where no other works. etcd itself gives up after 7 s. */
const MAX_SILENCE_MS = 10_000;
/** More bytes than this in a tick are part of a reply. Pings and window updates come to less. */
const BUSY_BYTES_PER_TICK = 256;
/** The slowest upload that is waited for: 8 kB/s. */
const MIN_BYTES_PER_MS = 8;
/** A request of this size can keep a slow link silent while it is sent. */
const BULK_BYTES = 16_384;
/** A read gets this many times the wait of a write, since a large one can keep etcd busy for long. */
const READ_PATIENCE = 4;

const kindOf = ({ kind, bytes = 0 }: CallProfile) => (bytes < BULK_BYTES ? kind : 'bulk');

/**
 * Decides when a call on one connection is given up. Being slow is never enough. It takes one of:
 *
 * - another connection that works, while this one is silent;
 * - a later probe that the same member has answered, and then the call's deadline;
 * - a silence or a wait that is longer than any which etcd would cause.
 */
export class Monitor {
  /** The latest Raft term that the member has reported. */
  term = 0;
  /** Whether calls have moved to another connection, which has proven to work. */
  superseded = false;
  readonly #connection: Monitored;
  readonly #deadlines: Deadlines;
  readonly #calls = new LinkedList<PendingCall>();
  readonly #clock = new AwakeClock(() => this.#tick());
  /** The usual round trip. It falls at once with a quick reply, and rises gradually with slow ones. */
  #latencyMs: number | undefined;
  #bytesRead = 0;
  /** When any byte last arrived. */
  #heardAt = 0;
  /** When a reply, or a good part of one, last arrived. */
  #servedAt = 0;

  constructor(connection: Monitored, deadlines: Deadlines) {
    this.#connection = connection;
    this.#deadlines = deadlines;
  }

  get idle(): boolean {
    return this.#calls.first === undefined;
  }

  /** `abort` must lead to `end`. */
  begin(profile: CallProfile, abort: (error: Error) => void): ListNode<PendingCall> {
    this.#clock.start();
    const [sentAt, term] = [this.#clock.now(), this.term];
    return this.#calls.push({
      profile,
      abort,
      sentAt,
      term,
      replying: false,
      overtaken: undefined,
    });
  }

  end(place: ListNode<PendingCall>, answered: boolean): void {
    this.#calls.remove(place);
    if (!answered) return;
    const { profile, sentAt, overtaken, term } = place.value;
    const now = (this.#heardAt = this.#servedAt = this.#clock.now());
    const tookMs = now - sentAt;
    this.#latencyMs = Math.min(tookMs, 0.75 * (this.#latencyMs ?? tookMs) + 0.25 * tookMs);
    if (overtaken && term === this.term) this.#deadlines.needed(kindOf(profile), tookMs);
  }

  /** Returns what to call when a probe that is sent now has been answered. */
  probing(): () => void {
    const earlier = this.#calls.toArray();
    return () => {
      const now = this.#clock.now();
      for (const call of earlier) {
        call.overtaken = { firstAt: call.overtaken?.firstAt ?? now, lastAt: now };
      }
    };
  }

  abortAll(error: Error): void {
    for (const call of this.#calls.toArray()) call.abort(error);
    this.#clock.stop();
  }

  #tick(): void {
    const oldest = this.#calls.first;
    if (!oldest) return this.#clock.stop();
    const now = this.#clock.now();
    const arrived = this.#connection.bytesRead - this.#bytesRead;
    this.#bytesRead += arrived;
    if (arrived > 0) this.#heardAt = now;
    if (arrived > BUSY_BYTES_PER_TICK) this.#servedAt = now;

    const silentMs = now - Math.max(this.#heardAt, oldest.sentAt);
    if (silentMs > Math.max(MAX_SILENCE_MS, 4 * (this.#latencyMs ?? 0))) {
      return this.#connection.dead(new StoreError('unanswered', this.#noReply(silentMs)));
    }
    let [late, stalled] = [false, false];
    for (const call of this.#calls.toArray()) {
      const error = this.superseded ? this.#abandoned(call, now) : this.#overdue(call, now);
      if (error) call.abort(error);
      if (error || call.profile.kind === 'probe') continue;
      const lateMs = this.#lateMs(call.profile);
      // Once a probe has overtaken a call, the member is probed half as often for it.
      const since = call.overtaken ? call.overtaken.lastAt + lateMs : call.sentAt;
      late ||= now - since >= lateMs;
      stalled ||= now - Math.max(since, this.#servedAt) >= 1.5 * lateMs;
    }
    if (late) this.#connection.late();
    if (stalled) this.#connection.stalled();
  }

  #lateMs({ failoverMs }: CallProfile): number {
    return Math.min(Math.max(MIN_LATE_MS, 2 * (this.#latencyMs ?? 0)), failoverMs / 1.5);
  }

  /** The error for a call on a superseded connection, unless that is still heard from. */
  #abandoned({ profile, sentAt }: PendingCall, now: number): Error | undefined {
    const bulk = kindOf(profile) === 'bulk';
    const limitMs = bulk
      ? this.#deadlines.of('bulk', profile.failoverMs)
      : 2 * this.#lateMs(profile);
    if (now - Math.max(this.#heardAt, sentAt) < limitMs) return undefined;
    if (bulk) this.#deadlines.needed('bulk', limitMs);
    return new StoreError('unanswered', `${this.#noReply(now - sentAt)}, though another works`);
  }

  /** The error for a call that has had all the time that its member can need. */
  #overdue(call: PendingCall, now: number): Error | undefined {
    const { profile, overtaken } = call;
    const { kind, failoverMs, bytes = 0 } = profile;
    const waitedMs = now - call.sentAt;
    const uploadMs = bytes / MIN_BYTES_PER_MS;
    if (call.replying && now - this.#servedAt < MAX_SILENCE_MS) return undefined;
    if (waitedMs > MAX_DEADLINE_MS + uploadMs) {
      return new StoreError('unanswered', this.#noReply(waitedMs));
    }
    // A member that has been held up answers what has piled up in no particular order.
    if (!overtaken || now - overtaken.firstAt < failoverMs / 8) return undefined;
    if (waitedMs < failoverMs) return undefined;
    if (call.term < this.term) {
      return new StoreError('unanswered', `${this.#noReply(waitedMs)}, and a new leader`);
    }
    const usualMs = kind === 'read' ? READ_PATIENCE * failoverMs : failoverMs;
    if (waitedMs < this.#deadlines.of(kindOf(profile), usualMs + uploadMs)) return undefined;
    this.#deadlines.needed(kindOf(profile), waitedMs);
    return new OvertakenError(`${this.#noReply(waitedMs)}, though later calls had theirs`);
  }

  #noReply(ms: number): string {
    return `${this.#connection.label}: no reply within ${Math.round(ms)} ms`;
  }
}
