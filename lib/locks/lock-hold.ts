import { onAbort, untilAborted } from '../abort';
import { outsideCallers } from '../async-context';
import { LockLostError, type LockName, type LossReason } from '../errors';
import type { Activity } from '../lease/activity';
import type { LeaseEnd } from '../lease/member';
import { ProgressGate } from '../lease/progress-gate';
import type { ListNode } from '../linked-list';
import type { Entry } from '../queue/entry';
import type { EntryOwner } from '../queue/entry-owner';
import { readNewest } from '../queue/reads';
import type { OpenHold } from './client-context';
import type { LockConfig } from './config';
import { EndListeners } from './end-listeners';
import { announce } from './events';
import type { Hold } from './hold';
import { HoldFacade, type HoldBackend } from './hold-facade';
import type { HoldState } from './hold-state';
import { explainStall } from './stall-detail';
import { waitFor } from './steps';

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
  #state: HoldState;
  #controller: AbortController | undefined;
  #listeners: EndListeners | undefined;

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
    this.#state = { is: 'held', phase: 'new' };
    this.#registration = config.context.register(this);
    entry.handOverTo(this);
    entry.lease.scheduleAt(Math.min(this.#grantedAt + WATCH_AFTER_MS, this.#gate.deadline));
    this.updateCell();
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

  get keepsProcessAlive(): boolean {
    return this.#state.is !== 'held' || this.#state.phase !== 'forgotten';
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
    if (this.#state.is !== 'held' || !this.#entry.lease.confirmValid(now)) return false;
    const { cell } = this.#entry;
    if (now >= this.#stallsAt() || cell?.evicted) this.#stall(now);
    else if (cell?.missing) this.#lose('revoked');
    else return true;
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
    if (!this.checkHeld(now)) return;
    this.#gate.progress(now);
    this.updateCell();
    if (!this.keepsProcessAlive) this.#entry.lease.scheduleAt(now);
    this.#config.context.queues.heartbeat.onProgress(now);
  }

  beginStep(timeoutMs: number): () => void {
    const step = { deadline: this.#now() + timeoutMs };
    this.#gate.begin(step);
    this.updateCell();
    this.#entry.lease.scheduleAt(step.deadline);
    return () => {
      const now = this.#now();
      if (this.checkHeld(now)) this.#entry.lease.scheduleAt(this.#gate.end(step, now));
      this.progress();
    };
  }

  waitFor<T>(step: Promise<T>, timeoutMs: number): Promise<T> {
    return waitFor(this, step, timeoutMs);
  }

  beforeBlocking(timeoutMs: number): void {
    this.#config.context.queues.heartbeat.beforeBlocking(timeoutMs);
  }

  async confirm(signal: AbortSignal): Promise<void> {
    await untilAborted(this.#verifyEntry(), signal);
    this.throwIfLost();
  }

  onLoss(callback: (loss: LockLostError) => void): () => void {
    return (this.#listeners ??= new EndListeners()).onLoss(callback);
  }

  /** Resolves after a clean release, and rejects at a loss. */
  whenEnded(): Promise<void> {
    if (this.loss) return Promise.reject(this.loss);
    return (this.#listeners ??= new EndListeners()).whenEnded();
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
    let done!: () => void;
    const left = new Promise<void>((resolve) => (done = resolve));
    this.#transition({ is: 'ended', loss: this.loss, left });
    void this.#leave(left, done);
    return left;
  }

  onTimer(now: number): number {
    this.checkHeld(now);
    const state = this.#state;
    if (state.is === 'held') {
      const watchAt = this.#grantedAt + WATCH_AFTER_MS;
      if (now < watchAt) return Math.min(watchAt, this.#gate.deadline);
      const idleMs = now - (this.#gate.progressAt ?? this.#grantedAt);
      const inUse = idleMs < this.#config.lingerMs || this.#listeners?.awaitsLoss;
      const phase = inUse ? 'watched' : 'forgotten';
      if (phase !== state.phase) {
        this.#transition({ is: 'held', phase });
        this.#entry.watch(inUse ? this.keys : []);
      }
      return this.#gate.deadline;
    }
    if (state.is === 'lost' && now < state.leaveAt) return state.leaveAt;
    void this.release();
    return Infinity;
  }

  updateCell(): void {
    const { cell, lease } = this.#entry;
    const state = this.#state;
    if (!cell || state.is === 'ended') return;
    cell.keepUntil(state.is === 'lost' ? state.leaveAt : this.#stallsAt() + lease.timing.periodMs);
    if (this.#gate.progressAt !== undefined) cell.markProgress(this.#gate.progressAt);
  }

  activity(now: number): Activity | undefined {
    const { progressAt } = this.#gate;
    const long = now - this.#grantedAt >= this.#entry.lease.timing.periodMs / 2;
    return long && progressAt !== undefined ? { progressAt } : undefined;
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
    const { cell } = this.#entry;
    // The heartbeat thread stops renewing for a hold that has stalled, so that came first.
    if (this.#state.is === 'held' && cell?.evicted) this.#stall(this.#now());
    if (this.#state.is === 'held') this.#lose(cell?.missing ? 'revoked' : reason, cause);
    void this.release();
  }

  async #verifyEntry(): Promise<void> {
    const ahead = await this.#entry.read(this.keys.map((key) => readNewest({ key })));
    if (!ahead) this.lose('revoked');
  }

  #stallsAt(): number {
    const { cell } = this.#entry;
    return cell ? this.#gate.deadlineIfBlocked(cell.since) : this.#gate.deadline;
  }

  #stall(now: number): void {
    const times = { grantedAt: this.#grantedAt, progressAt: this.#gate.progressAt };
    this.#lose('stalled', explainStall(this.names, times, now));
  }

  #lose(reason: LossReason, cause?: unknown): void {
    const { lease } = this.#entry;
    const loss = new LockLostError(this.name, reason, cause === undefined ? {} : { cause });
    const leaveAt = this.#now() + lease.timing.periodMs;
    lease.scheduleAt(leaveAt);
    this.#transition({ is: 'lost', loss, leaveAt });
    this.updateCell();
  }

  async #leave(left: Promise<void>, done: () => void): Promise<void> {
    if (this.loss) {
      await this.#entry.leave();
    } else if ((await this.#entry.release()) === 'removed') {
      this.#transition({ is: 'ended', loss: new LockLostError(this.name, 'revoked'), left });
    } else {
      this.#listeners?.tell(undefined);
      announce(this.#config, 'released', () => this.#summary());
    }
    this.#stopListening?.();
    this.#config.context.unregister(this.#registration);
    done();
  }

  /** Tells of a loss once, in whichever state it first appears. */
  #transition(next: HoldState): void {
    const known = this.loss;
    this.#state = next;
    const { loss } = this;
    if (!loss || known) return;
    if (this.#controller) this.abort(loss);
    this.#listeners?.tell(loss);
    announce(this.#config, 'lost', () => ({ ...this.#summary(), error: loss }));
  }

  #summary(): { name: Name; token: number; heldMs: number } {
    return { name: this.name, token: this.token, heldMs: this.#now() - this.#grantedAt };
  }

  #now(): number {
    return this.#config.context.requester.clock.now();
  }
}
