import { inspect } from 'node:util';
import { onAbort } from '../abort';
import { checkNumber, checkOptions } from '../arguments';
import { LockLostError, type LockName, type LossReason } from '../errors';
import { ProgressGate } from '../lease/progress-gate';
import { Line } from '../line';
import type { Departure, Entry, Owner } from '../queue/entry';
import { readBack } from '../queue/parts';
import { outsideCallers } from './context';
import { announce } from './events';
import { HOLD_CONTROL, type HoldControl } from './hold-control';
import type { Hold } from './hold';
import { logForm } from './log-form';
import type { LockConfig } from './config';

/** Most holds are over before this, and never pay for a watch on their own entry. */
const WATCH_AFTER_MS = 250;

/** What only some holds need, made at first use. */
interface Extras {
  controller?: AbortController;
  progress?: () => void;
  stopListening?: () => void;
}

/** A hold, with what the rest of the library needs of it. It is the owner of its entry. */
export class LockHold<Name extends LockName = LockName> implements Hold<Name>, Owner {
  readonly name: Name;
  readonly token: number;
  /** @internal */
  readonly [HOLD_CONTROL]: HoldControl = this;
  readonly #terms: LockConfig<Name>;
  readonly #entry: Entry;
  readonly #gate: ProgressGate;
  readonly #exclusive: boolean;
  readonly #grantedAt: number;
  /** While held, when to start watching the entry. After a loss, when to delete it. */
  #dueAt: number;
  #loss: LockLostError | undefined;
  #released: Promise<void> | undefined;
  #onLoss: Line<(loss: LockLostError) => void> | undefined;
  #extras: Extras | undefined;

  constructor(terms: LockConfig<Name>, entry: Entry, exclusive: boolean, signal?: AbortSignal) {
    this.name = terms.name;
    this.token = entry.token;
    this.#terms = terms;
    this.#entry = entry;
    this.#exclusive = exclusive;
    this.#grantedAt = this.#now();
    this.#gate = new ProgressGate(terms.stallTimeoutMs, this.#grantedAt);
    this.#dueAt = this.#grantedAt + WATCH_AFTER_MS;
    entry.owner = this;
    entry.lease.tendBy(Math.min(this.#dueAt, this.#gate.deadline));
    terms.core.keepOpen();
    if (signal) this.#more.stopListening = onAbort(signal, () => this.abort(signal.reason));
  }

  get names(): readonly string[] {
    return this.#terms.names;
  }

  /** Of its entry, one for each name. */
  get keys(): readonly string[] {
    return this.#entry.keys;
  }

  /** Whether its token shuts out every other holder's, as a fence needs. */
  get exclusive(): boolean {
    return this.#exclusive;
  }

  /** Why it was lost, as far as has been noticed. */
  get loss(): LockLostError | undefined {
    return this.#loss;
  }

  get held(): boolean {
    return this.#heldAt(this.#now());
  }

  get remainingMs(): number {
    const now = this.#now();
    return this.#heldAt(now) ? this.#entry.lease.validUntil - now : 0;
  }

  get signal(): AbortSignal {
    const { signal } = (this.#more.controller ??= new AbortController());
    if (!this.held && this.#loss) this.abort(this.#loss);
    return signal;
  }

  /** As `signal.aborted`, without making a signal. */
  get aborted(): boolean {
    this.notice();
    return this.#loss !== undefined || this.#extras?.controller?.signal.aborted === true;
  }

  get progress(): () => void {
    return (this.#more.progress ??= () => {
      const now = this.#now();
      if (this.#heldAt(now)) this.#gate.progress(now);
    });
  }

  throwIfLost(): void {
    if (!this.held) throw this.#loss ?? new LockLostError(this.name, 'released');
  }

  async waitFor<T>(step: PromiseLike<T>, options: { timeoutMs: number }): Promise<T> {
    if (typeof step === 'function') {
      throw new TypeError('waitFor takes a promise, not a function. Call the function first.');
    }
    const outcome = Promise.resolve(step);
    outcome.catch(() => undefined); // Once we have rejected, no one else would handle it.
    checkOptions('waitFor', options, ['timeoutMs']);
    const timeoutMs = checkNumber('timeoutMs', options.timeoutMs, { min: 1 });
    this.throwIfLost();
    const allowance = { deadline: this.#now() + timeoutMs };
    this.#gate.begin(allowance);
    this.#entry.lease.tendBy(allowance.deadline);
    let stopListening: (() => void) | undefined;
    try {
      const lost = new Promise<never>((_, reject) => (stopListening = this.onLoss(reject)));
      const value = await Promise.race([outcome, lost]);
      this.throwIfLost();
      return value;
    } finally {
      stopListening?.();
      const now = this.#now();
      if (this.#heldAt(now)) this.#entry.lease.tendBy(this.#gate.end(allowance, now));
    }
  }

  beginStep(timeoutMs: number): () => void {
    const step = { deadline: this.#now() + timeoutMs };
    this.#gate.begin(step);
    this.#entry.lease.tendBy(step.deadline);
    return () => {
      const now = this.#now();
      if (this.#heldAt(now)) this.#entry.lease.tendBy(this.#gate.end(step, now));
    };
  }

  /** Brings `loss` up to date with the clock. */
  notice(): void {
    this.#heldAt(this.#now());
  }

  release(): Promise<void> {
    this.notice();
    return this.#leave();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.release();
  }

  toJSON(): { name: Name; token: number } {
    return { name: this.name, token: this.token };
  }

  [inspect.custom](): string {
    return logForm('Hold', { ...this.toJSON(), held: this.held });
  }

  /** Calls back if the hold is lost from now on, and returns how to stop listening. */
  onLoss(callback: (loss: LockLostError) => void): () => void {
    const line = (this.#onLoss ??= new Line());
    const place = line.join(callback);
    return () => line.leave(place);
  }

  /** Aborts `signal`, and keeps the lock. */
  abort(reason: unknown): void {
    const controller = (this.#more.controller ??= new AbortController());
    outsideCallers(() => controller.abort(this.#loss ?? reason));
  }

  /** The entry outlasts the loss for a while, so that the work can stop before another starts. */
  lose(reason: LossReason, cause?: unknown): void {
    if (reason === 'fenced') this.notice();
    if (this.#released) return;
    if (!this.#loss) {
      this.#dueAt = this.#now() + this.#entry.lease.timing.periodMs;
      this.#entry.lease.tendBy(this.#dueAt);
      this.#report(reason, cause);
    }
    if (!this.#entry.queued) void this.#leave();
  }

  /** Loses it on another's word, unless a deadline came first and a pause has hidden that. */
  refuse(reason: 'fenced' | 'revoked', cause?: unknown): void {
    this.notice();
    this.lose(reason, cause);
  }

  tend(now: number): number {
    if (this.#heldAt(now) && now >= this.#dueAt) {
      this.#dueAt = Infinity;
      this.#entry.watch(this.#entry.keys);
    }
    if (!this.#loss) return Math.min(this.#dueAt, this.#gate.deadline);
    if (now < this.#dueAt) return this.#dueAt;
    void this.#leave();
    return Infinity;
  }

  nudge(): void {
    this.#entry.look(this.#entry.keys.map((key) => readBack({ key }))).then(
      (view) => view ?? (this.#entry.lease.valid() && this.lose('revoked')),
      () => undefined, // Being refused a read does not show that the entry is gone.
    );
  }

  renewed(): void {
    if (this.#loss) return;
    announce(this.#terms, 'renewed', () => ({ ...this.toJSON(), remainingMs: this.remainingMs }));
  }

  /** Notices a deadline that has passed before anything can act as though it had not. */
  #heldAt(now: number): boolean {
    if (this.#loss || this.#released) return false;
    const { lease } = this.#entry;
    if (!lease.valid(now)) this.lose(lease.ended ?? 'expired');
    else if (now >= this.#gate.deadline) this.lose('stalled');
    else return true;
    return false;
  }

  #leave(): Promise<void> {
    return (this.#released ??= this.#entry.leave().then((departure) => this.#left(departure)));
  }

  #left(departure: Departure): void {
    this.#extras?.stopListening?.();
    if (!this.#loss && departure === 'absent') this.#report('revoked');
    if (!this.#loss) announce(this.#terms, 'released', () => this.#summary());
    this.#terms.core.letClose();
  }

  #report(reason: LossReason, cause?: unknown): void {
    const error = new LockLostError(this.name, reason, cause === undefined ? {} : { cause });
    this.#loss = error;
    if (this.#extras?.controller) this.abort(error);
    for (const callback of this.#onLoss?.toArray() ?? []) callback(error);
    announce(this.#terms, 'lost', () => ({ ...this.#summary(), error }));
  }

  #summary(): { name: Name; token: number; heldMs: number } {
    return { ...this.toJSON(), heldMs: this.#now() - this.#grantedAt };
  }

  get #more(): Extras {
    return (this.#extras ??= {});
  }

  #now(): number {
    return this.#terms.core.requester.clock.now();
  }
}
