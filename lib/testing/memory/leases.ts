import type { LeaseId, LeaseState } from '../../store/store';

/** etcd raises a shorter TTL to this, with its default election timeout. */
const MIN_TTL_SECONDS = 2;
/** Like etcd's, ids lie beyond the safe integers. */
const FIRST_ID = 0x1000_0000_0000_0001n;

interface Lease {
  readonly ttlSeconds: number;
  readonly keys: Set<string>;
  expiresAt: number;
  /** Whether it is exempt from running out. */
  kept?: boolean;
}

const hasRunOut = ({ expiresAt, kept }: Lease, now: number) => expiresAt <= now && !kept;

/** The leases that exist, the keys on each, and when each runs out. */
export class Leases {
  readonly #now: () => number;
  readonly #leases = new Map<LeaseId, Lease>();
  #nextId = FIRST_ID;

  constructor(now: () => number) {
    this.#now = now;
  }

  grant(askedSeconds: number): { id: LeaseId; ttlSeconds: number } {
    const id = String(this.#nextId++);
    const ttlSeconds = Math.max(askedSeconds, MIN_TTL_SECONDS);
    const expiresAt = this.#now() + ttlSeconds * 1000;
    this.#leases.set(id, { ttlSeconds, keys: new Set(), expiresAt });
    return { id, ttlSeconds };
  }

  /** One that has run out cannot be renewed, even before it is revoked. */
  renew(id: LeaseId): boolean {
    const lease = this.#leases.get(id);
    if (!lease || hasRunOut(lease, this.#now())) return false;
    lease.expiresAt = this.#now() + lease.ttlSeconds * 1000;
    return true;
  }

  /** Renews it without a break, until the returned function is called. */
  keep(id: LeaseId): () => void {
    const lease = this.#leases.get(id);
    if (lease && this.renew(id)) lease.kept = true;
    return () => {
      this.renew(id);
      if (lease) lease.kept = false;
    };
  }

  describe(id: LeaseId): LeaseState | undefined {
    const lease = this.#leases.get(id);
    if (!lease) return undefined;
    const remainingSeconds = Math.max(Math.floor((lease.expiresAt - this.#now()) / 1000), 0);
    return { ttlSeconds: lease.ttlSeconds, remainingSeconds, keys: [...lease.keys] };
  }

  keysOf(id: LeaseId): Set<string> | undefined {
    return this.#leases.get(id)?.keys;
  }

  expired(): LeaseId[] {
    const now = this.#now();
    return [...this.#leases].filter(([, lease]) => hasRunOut(lease, now)).map(([id]) => id);
  }

  forget(id: LeaseId): void {
    this.#leases.delete(id);
  }
}
