import type { BatchLease } from '../batch/batch-lease';
import { Guard } from '../batch/guard';
import { Receipts } from '../batch/receipts';
import { Alarm } from '../clock';
import type { GrantedLease, LeaseId, Store } from '../store/store';
import { ActivityRecord } from './activity';
import { Audit } from './audit';
import type { LeaseContext } from './context';
import { EtcdLease } from './etcd-lease';
import { Delegation } from './heartbeat/delegation';
import type { Delegable } from './heartbeat/heartbeat';
import { LoopLag } from './heartbeat/loop-lag';
import { activitiesOf, type LeaseEnd, type LeaseMember } from './member';
import { revoke } from './revocation';
import { timingOf, type Timing } from './timing';

type State =
  | { readonly is: 'active'; readonly renewAt: number }
  | { readonly is: 'renewing'; readonly lag: LoopLag | undefined }
  | { readonly is: 'ended'; readonly reason: LeaseEnd };

/** The timer visits every member, so deadlines that lie close together share a visit. */
const TIMER_SPACING_MS = 20;
const RENEW_AGAIN_MS = 250;

/** A lease that entries share: its members, how long it can be trusted, and its renewal. */
export class Lease<Member extends LeaseMember = LeaseMember> implements BatchLease, Delegable {
  readonly timing: Timing;
  /** The id that it was first granted with, as it appears in keys. */
  readonly hex: string;
  readonly guard: Guard;
  readonly receipts: Receipts;
  readonly #context: LeaseContext;
  /** By key. A member with several keys is here under each. */
  readonly #members = new Map<string, Member>();
  readonly #etcdLease: EtcdLease;
  readonly #audit: Audit;
  readonly #activity: ActivityRecord;
  readonly #alarm: Alarm;
  /** How long the grant took. */
  readonly #latencyMs: number;
  #state: State;
  /** When the last grant or renewal that counted was sent. */
  #sentAt: number;
  #retired = false;
  /** The latest, for as long as a renewal may come from it. */
  #delegation: Delegation | undefined;

  constructor(context: LeaseContext, granted: GrantedLease, sentAt: number) {
    this.#context = context;
    this.timing = timingOf(granted.ttlSeconds * 1000);
    this.hex = BigInt(granted.id).toString(16);
    this.guard = new Guard(context.keys.internal('guard', this.hex));
    this.receipts = new Receipts(context.keys.internal('receipt', this.hex, ''));
    this.#etcdLease = new EtcdLease(context, granted);
    const place = { key: context.keys.internal('activity', this.hex), client: context.clientId };
    this.#activity = new ActivityRecord(context.requester.store, place, this.timing);
    this.#audit = new Audit(context, this, this.#members, place.key);
    this.#alarm = new Alarm(context.requester.clock, () => this.#onTimer());
    this.#latencyMs = this.#now() - sentAt;
    this.#sentAt = sentAt;
    this.#state = { is: 'active', renewAt: sentAt + this.timing.periodMs };
  }

  get id(): LeaseId {
    return this.#etcdLease.id;
  }

  get failoverMs(): number {
    return this.timing.failoverMs;
  }

  get members(): ReadonlyMap<string, Member> {
    return this.#members;
  }

  get validUntil(): number {
    return this.#sentAt + this.timing.validityMs;
  }

  /** How the lease has ended, as far as has been noticed. */
  get ended(): LeaseEnd | undefined {
    return this.#state.is === 'ended' ? this.#state.reason : undefined;
  }

  /** Whether a standby keeps it, because the event loop is blocked. */
  get delegated(): boolean {
    return this.#delegation?.active === true;
  }

  /** Whether a new member would have enough of the TTL left to last through the loss of a server. */
  acceptsMembers(now: number): boolean {
    const { periodMs, ttlMs } = this.timing;
    if (this.#retired || this.ended || this.delegated) return false;
    const ageMs = now - this.#sentAt;
    return (
      ageMs <= ttlMs / 2 && (this.#state.is === 'renewing' || ageMs <= periodMs + this.#latencyMs)
    );
  }

  add(key: string, member: Member, now: number): void {
    // A lease that is busy in short bursts could be idle whenever its renewal falls due.
    if (this.#state.is === 'active' && now - this.#sentAt > this.timing.ttlMs / 4) {
      this.#transition({ is: 'active', renewAt: now });
    }
    if (this.#members.size === 0) this.#context.heartbeat.add(this);
    this.#members.set(key, member);
    this.#alarm.keepAlive(true);
    this.#scheduleRenewal();
  }

  remove(key: string): void {
    this.#members.delete(key);
    if (this.#members.size > 0) return;
    this.#alarm.cancel();
    this.#context.heartbeat.remove(this);
  }

  /** Has every member's `onTimer` called no later than `at`, and keeps the process alive till then. */
  scheduleAt(at: number): void {
    this.#alarm.keepAlive(true);
    this.#setAlarm(at);
  }

  retire(): void {
    this.#retired = true;
  }

  confirmValid(now = this.#now()): boolean {
    if (this.ended) return false;
    const delegation = this.#delegation;
    if (delegation) this.#catchUpWith(delegation, now);
    if (now >= this.validUntil) {
      const hadMembers = this.#members.size > 0;
      this.end('expired', delegation?.explainExpiry());
      // An election gives every lease a new TTL, so etcd may keep this one for a long time yet.
      if (hadMembers) void this.revoke();
    } else if (delegation?.gone) this.#endAsRevoked();
    return this.#state.is !== 'ended';
  }

  onRevoked(): void {
    if (this.confirmValid()) this.#endAsRevoked();
  }

  delegateIfBlocked(stepMs = 0): void {
    const { heartbeat, requester } = this.#context;
    const now = this.#now();
    if (!heartbeat.standby || this.delegated || !this.confirmValid(now)) return;
    if (!this.#missesRenewal(now, stepMs)) return;
    const members = [...new Set(this.#members.values())];
    // A lease that has only waiters is left to expire, which takes them out of others' way.
    if (!members.some(({ holds }) => holds)) return;
    const lease = {
      ids: this.#etcdLease.ids,
      term: this.#etcdLease.term,
      ttlMs: this.timing.ttlMs,
      sentAt: this.#sentAt,
      activity: this.#activity.place,
    };
    const delegation = (this.#delegation = new Delegation(heartbeat.standby, lease, members, now));
    requester.clock.defer(() => this.#reclaim(delegation));
  }

  /** Ends the lease for this client, and tells its members. etcd is told nothing. */
  end(reason: LeaseEnd, cause?: Error): void {
    if (this.ended) return;
    this.#transition({ is: 'ended', reason });
    this.#alarm.cancel();
    for (const member of new Set(this.#members.values())) member.onLeaseEnded(reason, cause);
  }

  /** Deletes the lease's keys in etcd. It must have ended, so that no member is at work unwarned. */
  revoke(): Promise<void> {
    return revoke(this.#context.requester, this.#etcdLease.ids, this.failoverMs);
  }

  #catchUpWith(delegation: Delegation, now: number): void {
    const replacement = delegation.takeReplacement();
    if (replacement) this.#etcdLease.adopt(replacement);
    const renewedAt = delegation.renewedAt(now);
    if (renewedAt <= this.#sentAt) return;
    this.#sentAt = renewedAt;
    this.#etcdLease.onRenewedByStandby();
  }

  #reclaim(delegation: Delegation | undefined): void {
    delegation?.end(this.#now());
    this.confirmValid();
  }

  #endAsRevoked(): void {
    this.end('revoked');
    // During a replacement, some keys are on an etcd lease that still exists.
    if (this.#etcdLease.ids.length > 1) void this.revoke();
  }

  /** Whether a blocked event loop holds up its renewal, or will do so in a step of `stepMs`. */
  #missesRenewal(now: number, stepMs: number): boolean {
    const { periodMs, lateMs } = this.timing;
    const state = this.#state;
    const overdueMs = now - (this.#sentAt + periodMs);
    if (stepMs > 0 && overdueMs + stepMs > periodMs / 2) return true;
    if (overdueMs <= lateMs || state.is === 'ended') return false;
    return (state.is === 'active' ? now - state.renewAt : (state.lag?.ms(now) ?? 0)) > lateMs;
  }

  /** An ended lease never comes back. */
  #transition(next: State): void {
    if (this.#state.is === 'renewing') this.#state.lag?.stop();
    if (!this.ended) this.#state = next;
  }

  #setAlarm(at: number): void {
    if (!this.ended) this.#alarm.scheduleAt(at);
  }

  #scheduleRenewal(): void {
    const state = this.#state;
    this.#setAlarm(Math.min(state.is === 'active' ? state.renewAt : Infinity, this.validUntil));
  }

  #onTimer(): void {
    const now = this.#now();
    if (!this.confirmValid(now)) return;
    let next = Infinity;
    let [live, keepAlive] = [false, false];
    for (const member of this.#members.values()) {
      next = Math.min(next, member.onTimer(now));
      live ||= member.live;
      keepAlive ||= member.keepsProcessAlive;
    }
    this.#alarm.keepAlive(keepAlive);
    const state = this.#state;
    if (live && state.is === 'active' && now >= state.renewAt) void this.#renew(state.renewAt);
    if (live) this.#scheduleRenewal();
    if (this.#members.size > 0) this.#setAlarm(Math.max(next, now + TIMER_SPACING_MS));
  }

  async #renew(dueAt: number): Promise<void> {
    const { requester, heartbeat } = this.#context;
    const lag = heartbeat.standby && new LoopLag(requester.clock, dueAt);
    this.#transition({ is: 'renewing', lag });
    let sentAt = 0;
    const attempt = (store: Store) => {
      // A standby could otherwise replace the etcd lease behind this renewal's back.
      if (this.delegated) this.#reclaim(this.#delegation);
      sentAt = this.#now();
      return this.#etcdLease.renew(store, this.failoverMs, () => {
        for (const member of this.#members.values()) member.wake();
      });
    };
    const wanted = () => this.confirmValid() && this.#worthRenewing();
    const renewal = await (wanted()
      ? requester.retryWhile(attempt, wanted).catch(() => undefined)
      : undefined);

    // The old deadline is checked first: a late acknowledgement revives nothing.
    if (!this.confirmValid()) return;
    if (renewal?.is === 'gone') return this.onRevoked();
    if (renewal) this.#sentAt = Math.max(sentAt, this.#sentAt);
    const renewAt = renewal ? sentAt + this.timing.periodMs : this.#now() + RENEW_AGAIN_MS;
    this.#transition({ is: 'active', renewAt });
    if (this.#members.size > 0) this.#scheduleRenewal();
    if (!renewal) return;
    if (!this.delegated) this.#delegation = undefined;
    for (const member of new Set(this.#members.values())) member.onRenewed();
    this.#maintain(renewal.term).catch(() => undefined); // The next renewal tries again.
  }

  /** A lease never keeps a dead entry alive for long, even where that costs the live ones. */
  #worthRenewing(): boolean {
    const now = this.#now();
    let live = false;
    for (const member of this.#members.values()) {
      if (now - member.unresolvedSince >= this.timing.ttlMs) return false;
      live ||= member.live;
    }
    return live;
  }

  async #maintain(term: number): Promise<void> {
    // A renewal that the last delegation still owes would not vouch for a new etcd lease.
    const onReplaced = () => void (this.#delegation = undefined);
    const keys = () => this.#members.keys();
    const replaced = await this.#etcdLease.replaceIfOlderThan(term, this, onReplaced, keys);
    const now = this.#now();
    void this.#activity.writeIfDue(this.id, now, () => activitiesOf(this.#members, now));
    if (replaced) await this.#audit.clearReplaced(replaced);
    if (this.#etcdLease.ids.length === 1) await this.#audit.runIfDue();
  }

  #now(): number {
    return this.#context.requester.clock.now();
  }
}
