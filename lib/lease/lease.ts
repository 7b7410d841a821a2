import type { BatchLease } from '../batch/batch-lease';
import { Guard } from '../batch/guard';
import { Receipts } from '../batch/receipts';
import { Alarm } from '../clock';
import type { GrantedLease, LeaseId, Store } from '../store/store';
import { Audit } from './audit';
import type { LeaseContext } from './context';
import { EtcdLease } from './etcd-lease';
import type { LeaseEnd, LeaseMember } from './member';
import { revoke } from './revocation';
import { timingOf, type Timing } from './timing';

type State =
  | { readonly is: 'active'; readonly renewAt: number }
  | { readonly is: 'renewing' }
  | { readonly is: 'ended'; readonly reason: LeaseEnd };

/** The timer visits every member, so deadlines that lie close together share a visit. */
const TIMER_SPACING_MS = 20;
const RENEW_AGAIN_MS = 250;

/** A lease that entries share: its members, how long it can be trusted, and its renewal. */
export class Lease<Member extends LeaseMember = LeaseMember> implements BatchLease {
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
  readonly #alarm: Alarm;
  /** How long the grant took. */
  readonly #latencyMs: number;
  #state: State;
  /** When the last grant or renewal that counted was sent. */
  #sentAt: number;
  #retired = false;

  constructor(context: LeaseContext, granted: GrantedLease, sentAt: number) {
    this.#context = context;
    this.timing = timingOf(granted.ttlSeconds * 1000);
    this.hex = BigInt(granted.id).toString(16);
    this.guard = new Guard(context.keys.internal('guard', this.hex));
    this.receipts = new Receipts(context.keys.internal('receipt', this.hex, ''));
    this.#etcdLease = new EtcdLease(context, granted);
    this.#audit = new Audit(context, this, this.#members);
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

  /** Whether a new member would have enough of the TTL left to last through the loss of a server. */
  acceptsMembers(now: number): boolean {
    const { periodMs, ttlMs } = this.timing;
    if (this.#retired || this.ended) return false;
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
    this.#members.set(key, member);
    this.#scheduleRenewal();
  }

  remove(key: string): void {
    this.#members.delete(key);
    if (this.#members.size === 0) this.#alarm.cancel();
  }

  /** Has every member's `onTimer` called no later than `at`. */
  scheduleAt(at: number): void {
    if (!this.ended) this.#alarm.ringBy(at);
  }

  retire(): void {
    this.#retired = true;
  }

  checkExpiry(now = this.#now()): boolean {
    if (now >= this.validUntil && !this.ended) {
      const hadMembers = this.#members.size > 0;
      this.end('expired');
      // An election gives every lease a new TTL, so etcd may keep this one for a long time yet.
      if (hadMembers) void this.revoke();
    }
    return !this.ended;
  }

  onRevoked(): void {
    if (!this.checkExpiry()) return;
    this.end('revoked');
    // During a replacement, some keys are on an etcd lease that still exists.
    if (this.#etcdLease.ids.length > 1) void this.revoke();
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

  /** An ended lease never comes back. */
  #transition(next: State): void {
    if (!this.ended) this.#state = next;
  }

  #scheduleRenewal(): void {
    const state = this.#state;
    this.scheduleAt(Math.min(state.is === 'active' ? state.renewAt : Infinity, this.validUntil));
  }

  #onTimer(): void {
    const now = this.#now();
    if (!this.checkExpiry(now)) return;
    let next = Infinity;
    let live = false;
    for (const member of this.#members.values()) {
      next = Math.min(next, member.onTimer(now));
      live ||= member.live;
    }
    if (live && this.#state.is === 'active' && now >= this.#state.renewAt) void this.#renew();
    if (live) this.#scheduleRenewal();
    if (this.#members.size > 0) this.scheduleAt(Math.max(next, now + TIMER_SPACING_MS));
  }

  async #renew(): Promise<void> {
    this.#transition({ is: 'renewing' });
    let sentAt = 0;
    const attempt = (store: Store) => {
      sentAt = this.#now();
      return this.#etcdLease.renew(store, this.failoverMs, () => {
        for (const member of this.#members.values()) member.wake();
      });
    };
    const wanted = () => this.checkExpiry() && this.#worthRenewing();
    const renewal = await (wanted()
      ? this.#context.requester.retryWhile(attempt, wanted).catch(() => undefined)
      : undefined);

    // The old deadline is checked first: a late acknowledgement revives nothing.
    if (!this.checkExpiry()) return;
    if (renewal?.is === 'gone') return this.onRevoked();
    if (renewal) this.#sentAt = sentAt;
    const renewAt = renewal ? sentAt + this.timing.periodMs : this.#now() + RENEW_AGAIN_MS;
    this.#transition({ is: 'active', renewAt });
    if (this.#members.size > 0) this.#scheduleRenewal();
    if (!renewal) return;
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
    await this.#etcdLease.replaceIfOlderThan(term, this, () => this.#members.keys());
    if (this.#etcdLease.ids.length === 1) await this.#audit.runIfDue();
  }

  #now(): number {
    return this.#context.requester.clock.now();
  }
}
