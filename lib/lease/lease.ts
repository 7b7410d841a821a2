import { Alarm, type Clock } from '../clock';
import type { Requester } from '../requests/requester';
import type { LeaseId } from '../store/store';
import { Renewal } from './renewal';
import type { Eviction, Tenant } from './tenant';
import type { Timing } from './timing';

/** What all the leases of a client share. */
export interface LeaseContext {
  readonly link: Requester;
  /** The key whose mod revision fences a lease's own late requests. */
  guardKey(lease: LeaseId): string;
  /** Removes a key that no tenant answers for, if it was created by `revision`. */
  removeStray(lease: Lease, key: string, revision: number): void;
}

/** Tending visits every tenant, so deadlines that lie close together share a visit. */
const TEND_SPACING_MS = 20;
const RENEW_AGAIN_MS = 250;

/** One etcd lease: its tenants, how long it can be trusted, and the loop that keeps it so. */
export class Lease {
  /** By key. A tenant with several keys is here under each. */
  readonly tenants = new Map<string, Tenant>();
  /** The id as it appears in keys. */
  readonly hex: string;
  readonly guardKey: string;
  /** The guard key's mod revision, as last seen. It starts out absent. */
  guardRevision = 0;
  readonly #alarm: Alarm;
  readonly #renewal = new Renewal(this);
  #state: 'open' | 'retired' | Eviction = 'open';
  #sentAt: number;
  /** `Infinity` while a renewal is under way. */
  #renewAt: number;

  constructor(
    readonly context: LeaseContext,
    readonly id: LeaseId,
    readonly timing: Timing,
    sentAt: number,
  ) {
    this.hex = BigInt(id).toString(16);
    this.guardKey = context.guardKey(id);
    this.#alarm = new Alarm(context.link.clock, () => this.#tend());
    this.#sentAt = sentAt;
    this.#renewAt = sentAt + timing.periodMs;
  }

  /** When the last grant or renewal that succeeded was sent. */
  get sentAt(): number {
    return this.#sentAt;
  }

  get validUntil(): number {
    return this.#sentAt + this.timing.validityMs;
  }

  /** How the lease has ended, if it has. */
  get ended(): Eviction | undefined {
    return this.#state === 'open' || this.#state === 'retired' ? undefined : this.#state;
  }

  /** Whether the lease can be trusted now. The first to find that it cannot ends it for good. */
  valid(now = this.context.link.clock.now()): boolean {
    if (now >= this.validUntil) this.end('expired');
    return !this.ended;
  }

  /** Whether a new tenant would have enough of the TTL left to ride out the loss of a member. */
  admits(now: number): boolean {
    const { periodMs, ttlMs } = this.timing;
    const maxAge = this.#renewAt === Infinity ? ttlMs / 2 : periodMs;
    return this.#state === 'open' && now - this.#sentAt <= maxAge;
  }

  add(key: string, tenant: Tenant, now: number): void {
    // A lease that is busy in short bursts could be idle whenever its renewal falls due.
    if (now - this.#sentAt > this.timing.ttlMs / 4 && this.#renewAt !== Infinity)
      this.#renewAt = now;
    this.tenants.set(key, tenant);
    this.tendBy(Math.min(this.#renewAt, this.validUntil));
  }

  remove(key: string): void {
    this.tenants.delete(key);
    if (this.tenants.size === 0) this.#alarm.cancel();
  }

  /** Has the tenants tended no later than `at`. */
  tendBy(at: number): void {
    if (!this.ended) this.#alarm.ringBy(at);
  }

  /** Takes no more tenants, and lives on for those that it has. */
  retire(): void {
    if (this.#state === 'open') this.#state = 'retired';
  }

  /** Tells the tenants first, so that none is still at work unwarned when its key goes. */
  end(reason: Eviction): void {
    if (this.ended) return;
    this.#state = reason;
    this.#alarm.cancel();
    const tenants = new Set(this.tenants.values());
    for (const tenant of tenants) tenant.evict(reason);
    // An election gives every lease a new TTL, so etcd may keep this one for a long time yet.
    if (reason === 'expired' && tenants.size > 0) void this.revoke();
  }

  /** Ends the lease for this client only. In etcd it stays as it is, with its keys. */
  forget(): void {
    this.end('revoked');
  }

  /** Keeps trying until etcd answers or the client closes. */
  async revoke(): Promise<void> {
    await this.context.link
      .retryWhile(
        (store) => store.revoke(this.id, this.timing.callTimeoutMs),
        () => true,
      )
      .catch(() => undefined); // Unrenewed, it lapses by itself.
  }

  /** A lease never keeps a dead entry alive for long, even where that costs the live ones. */
  worthRenewing(now: number): boolean {
    let live = false;
    for (const tenant of this.tenants.values()) {
      if (now - tenant.unresolvedSince >= this.timing.ttlMs) return false;
      live ||= tenant.live;
    }
    return live;
  }

  #tend(): void {
    const now = this.context.link.clock.now();
    if (!this.valid(now)) return;
    let next = Infinity;
    let live = false;
    for (const tenant of this.tenants.values()) {
      next = Math.min(next, tenant.tend(now));
      live ||= tenant.live;
    }
    if (live && now >= this.#renewAt) void this.#renew(now);
    if (live) this.tendBy(Math.min(this.#renewAt, this.validUntil));
    if (this.tenants.size > 0) this.tendBy(Math.max(next, now + TEND_SPACING_MS));
  }

  async #renew(startedAt: number): Promise<void> {
    this.#renewAt = Infinity;
    const sentAt = this.worthRenewing(startedAt) ? await this.#renewal.run() : undefined;
    const now = this.context.link.clock.now();
    // The old deadline is checked first: a late acknowledgement revives nothing.
    if (!this.valid(now)) return;
    this.#sentAt = sentAt ?? this.#sentAt;
    this.#renewAt = sentAt === undefined ? now + RENEW_AGAIN_MS : sentAt + this.timing.periodMs;
    if (this.tenants.size > 0) this.tendBy(this.#renewAt);
    if (sentAt !== undefined) for (const tenant of new Set(this.tenants.values())) tenant.renewed();
  }
}

/** Revokes the leases, and waits at most `ms` for that. It goes on in the background afterwards. */
export function revokeWithin(clock: Clock, ms: number, leases: readonly Lease[]): Promise<void> {
  return new Promise((resolve) => {
    const timer = clock.after(ms, resolve);
    void Promise.all(leases.map((lease) => lease.revoke())).then(() => {
      timer.cancel();
      resolve();
    });
  });
}
