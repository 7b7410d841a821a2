import { onAbort, untilAborted } from '../abort';
import { outsideCallers } from '../async-context';
import { LockLostError, type LockName, type LossReason } from '../errors';
import type { LeaseEnd } from '../lease/member';
import { ProgressGate } from '../lease/progress-gate';
import { LinkedList, type ListNode } from '../linked-list';
import type { Entry, EntryOwner } from '../queue/entry';
import { readBack } from '../queue/reads';
import type { OpenHold } from './client-context';
import type { LockConfig } from './config';
import { announce } from './events';
import type { Hold } from './hold';
import { HoldFacade, type HoldBackend } from './hold-facade';

type State =
  /** `watchAt` is when to start watching the entry, until that has been done. */
  | { readonly is: 'held'; readonly watchAt: number | undefined }
  /** The entry stays until `leaveAt`, so that the work can stop before another holder starts. */
  | { readonly is: 'lost'; readonly loss: LockLostError; readonly leaveAt: number }
  /** The entry is being deleted, or has been. A release can still find that it had been removed. */
  | {
      readonly is: 'ended';
      readonly loss: LockLostError | undefined;
      readonly left: Promise<void>;
    };

/** Most holds are over before this, and never pay for a watch on their own entry. */
const WATCH_AFTER_MS = 250;

/** One grant of a lock, from the grant to the deletion of its entry. Users see only its `facade`. */
export class LockHold<Name extends LockName = LockName>
  implements HoldBackend<Name>, EntryOwner, OpenHold
{
  readonly token: number;
  readonly mode: Hold['mode'];
  readonly facade: Hold<Name>;
  readonly #config: LockConfig<Name>;
  readonly #entry: Entry;
  readonly #gate: ProgressGate;
  readonly #grantedAt: number;
  readonly #registration: ListNode<OpenHold>;
  readonly #stopListening: (() => void) | undefined;
  #state: State;
  #controller: AbortController | undefined;
  /** Called with the loss, or with undefined after a clean release. */
  #onEnd: LinkedList<(loss: LockLostError | undefined) => void> | undefined;

  constructor(
    config: LockConfig<Name>,
    entry: Entry,
    { token, mode, signal }: { token: number; mode: Hold['mode']; signal: AbortSignal | undefined },
  ) {
    this.#config = config;
    this.#entry = entry;
    this.token = token;
    this.mode = mode;
    this.facade = new HoldFacade(this);
    this.#grantedAt = this.#now();
    this.#gate = new ProgressGate(config.stallTimeoutMs, this.#grantedAt);
    const watchAt = this.#grantedAt + WATCH_AFTER_MS;
    this.#state = { is: 'held', watchAt };
    this.#registration = config.context.register(this);
    entry.handOverTo(this);
    entry.lease.scheduleAt(Math.min(watchAt, this.#gate.deadline));
    if (signal) this.#stopListening = onAbort(signal, () => this.abort(signal.reason));
  }

  get name(): Name {
    return this.#config.name;
  }

  get names(): readonly string[] {
    return this.#config.names;
  }

  /** Of its entry, one for each name. */
  get keys(): readonly string[] {
    return this.#entry.keys;
  }

  get exclusive(): boolean {
    return this.mode === 'exclusive';
  }

  get callStallMs(): number | undefined {
    return this.#config.callStallMs;
  }

  /** Why it was lost, as far as has been noticed. */
  get loss(): LockLostError | undefined {
    return this.#state.is === 'held' ? undefined : this.#state.loss;
  }

  get signal(): AbortSignal {
    const { signal } = (this.#controller ??= new AbortController());
    if (!this.checkHeld() && this.loss) this.abort(this.loss);
    return signal;
  }

  /** Whether a caller's signal has aborted it. Unlike `signal.aborted`, this makes no signal. */
  get aborted(): boolean {
    return this.#controller?.signal.aborted === true;
  }

  /** Loses the hold if one of its deadlines has passed, and returns whether it is still held. */
  checkHeld(now = this.#now()): boolean {
    if (this.#state.is !== 'held' || !this.#entry.lease.checkExpiry(now)) return false;
    if (now < this.#gate.deadline) return true;
    this.#lose('stalled');
    return false;
  }

  remainingMs(): number {
    const now = this.#now();
    return this.checkHeld(now) ? this.#entry.lease.validUntil - now : 0;
  }

  throwIfLost(): void {
    if (!this.checkHeld()) throw this.loss ?? new LockLostError(this.name, 'released');
  }

  progress(): void {
    const now = this.#now();
    if (this.checkHeld(now)) this.#gate.progress(now);
  }

  beginStep(timeoutMs: number): () => void {
    const step = { deadline: this.#now() + timeoutMs };
    this.#gate.begin(step);
    this.#entry.lease.scheduleAt(step.deadline);
    return () => {
      const now = this.#now();
      if (this.checkHeld(now)) this.#entry.lease.scheduleAt(this.#gate.end(step, now));
    };
  }

  async waitFor<T>(step: Promise<T>, timeoutMs: number): Promise<T> {
    this.throwIfLost();
    const endStep = this.beginStep(timeoutMs);
    let stopListening: (() => void) | undefined;
    try {
      const lost = new Promise<never>((_, reject) => (stopListening = this.onLoss(reject)));
      const value = await Promise.race([step, lost]);
      this.throwIfLost();
      return value;
    } finally {
      stopListening?.();
      endStep();
    }
  }

  async confirm(signal: AbortSignal): Promise<void> {
    await untilAborted(this.#verifyEntry(), signal);
    this.throwIfLost();
  }

  onLoss(callback: (loss: LockLostError) => void): () => void {
    const listeners = (this.#onEnd ??= new LinkedList());
    const node = listeners.push((loss) => loss && callback(loss));
    return () => listeners.remove(node);
  }

  /** Resolves after a clean release, and rejects at a loss. */
  whenEnded(): Promise<void> {
    return new Promise((resolve, reject) => {
      if (this.loss) throw this.loss;
      (this.#onEnd ??= new LinkedList()).push((loss) => (loss ? reject(loss) : resolve()));
    });
  }

  /** Aborts `signal`, and keeps the lock. */
  abort(reason: unknown): void {
    const controller = (this.#controller ??= new AbortController());
    outsideCallers(() => controller.abort(this.loss ?? reason));
  }

  /** Ends the hold for this reason, unless a deadline came first and a pause has hidden that. */
  lose(reason: LossReason, cause?: unknown): void {
    if (this.checkHeld()) this.#lose(reason, cause);
  }

  release(): Promise<void> {
    this.checkHeld();
    const state = this.#state;
    if (state.is === 'ended') return state.left;
    // Listeners that the deletion wakes must find the hold ended, so the state changes first.
    let done!: (leaving: Promise<void>) => void;
    const left = new Promise<void>((resolve) => (done = resolve));
    this.#transition({ is: 'ended', loss: this.loss, left });
    done(this.#leave(left));
    return left;
  }

  onTimer(now: number): number {
    this.checkHeld(now);
    const state = this.#state;
    if (state.is === 'held') {
      if (now < (state.watchAt ?? Infinity))
        return Math.min(state.watchAt ?? Infinity, this.#gate.deadline);
      this.#transition({ is: 'held', watchAt: undefined });
      this.#entry.watch(this.keys);
      return this.#gate.deadline;
    }
    if (state.is === 'lost' && now < state.leaveAt) return state.leaveAt;
    void this.release();
    return Infinity;
  }

  wake(): void {
    this.#verifyEntry().catch(() => undefined); // A refused read does not show that the entry is gone.
  }

  onRenewed(): void {
    if (this.loss) return;
    const { name, token } = this;
    announce(this.#config, 'renewed', () => ({ name, token, remainingMs: this.remainingMs() }));
  }

  onLeaseEnded(reason: LeaseEnd, cause?: Error): void {
    if (this.#state.is === 'held') this.#lose(reason, cause);
    void this.release();
  }

  async #verifyEntry(): Promise<void> {
    const ahead = await this.#entry.read(this.keys.map((key) => readBack({ key })));
    if (!ahead) this.lose('revoked');
  }

  #lose(reason: LossReason, cause?: unknown): void {
    const { lease } = this.#entry;
    const loss = new LockLostError(this.name, reason, cause === undefined ? {} : { cause });
    const leaveAt = this.#now() + lease.timing.periodMs;
    lease.scheduleAt(leaveAt);
    this.#transition({ is: 'lost', loss, leaveAt });
  }

  async #leave(left: Promise<void>): Promise<void> {
    if (this.loss) {
      await this.#entry.leave();
    } else if ((await this.#entry.release()) === 'removed') {
      this.#transition({ is: 'ended', loss: new LockLostError(this.name, 'revoked'), left });
    } else {
      for (const listener of this.#onEnd?.toArray() ?? []) listener(undefined);
      announce(this.#config, 'released', () => this.#summary());
    }
    this.#stopListening?.();
    this.#config.context.unregister(this.#registration);
  }

  /** Tells of a loss once, in whichever state it first appears. */
  #transition(next: State): void {
    const known = this.loss;
    this.#state = next;
    const { loss } = this;
    if (!loss || known) return;
    if (this.#controller) this.abort(loss);
    for (const listener of this.#onEnd?.toArray() ?? []) listener(loss);
    announce(this.#config, 'lost', () => ({ ...this.#summary(), error: loss }));
  }

  #summary(): { name: Name; token: number; heldMs: number } {
    return { name: this.name, token: this.token, heldMs: this.#now() - this.#grantedAt };
  }

  #now(): number {
    return this.#config.context.requester.clock.now();
  }
}
