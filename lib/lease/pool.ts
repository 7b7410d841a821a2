import { LinkedList } from '../linked-list';
import type { Deadline } from '../requests/deadline';
import { failedAs } from '../store/store';
import type { LeaseContext } from './context';
import { Lease } from './lease';
import type { LeaseMember } from './member';
import { timingOf } from './timing';

/** The leases of one TTL. Entries share them, so that one keepalive serves many. */
export class LeasePool<Member extends LeaseMember> {
  readonly #leases = new Set<Lease<Member>>();
  /** The callers that wait for the next lease. */
  readonly #waiting = new LinkedList<Deadline>();
  #current: Lease<Member> | undefined;
  #granting: Promise<void> | undefined;

  constructor(
    private readonly context: LeaseContext,
    private readonly ttlMs: number,
  ) {}

  get leases(): ReadonlySet<Lease<Member>> {
    return this.#leases;
  }

  /** A lease that can take `keys` more keys right now. */
  find(keys: number, now: number): Lease<Member> | undefined {
    const { store } = this.context.requester;
    const fits = (lease: Lease<Member>) =>
      lease.members.size + keys <= store.keysPerLease && lease.acceptsMembers(now);
    if (this.#current && fits(this.#current)) return this.#current;
    // The caller who asked for the next lease has just been through these.
    if (this.#granting) return undefined;
    for (const lease of this.#leases) {
      if (fits(lease)) return (this.#current = lease);
      if (lease.members.size === 0 && !lease.confirmValid(now)) this.#leases.delete(lease);
    }
    return undefined;
  }

  /** Adds a lease, one for all who ask meanwhile. Others may fill it first, so `find` comes again. */
  async grow(deadline: Deadline): Promise<void> {
    const node = this.#waiting.push(deadline);
    try {
      await deadline.race((this.#granting ??= this.#grant()));
    } finally {
      this.#waiting.remove(node);
    }
  }

  async #grant(): Promise<void> {
    const { requester } = this.context;
    const { failoverMs } = timingOf(this.ttlMs);
    try {
      const lease = await requester.retryWhile(
        async (store) => {
          const sentAt = requester.clock.now();
          const granted = await store
            .grant(this.ttlMs / 1000, failoverMs)
            .catch((error: unknown) => {
              if (failedAs(error, 'unanswered')) this.#attemptFailed((error as Error).message);
              throw error;
            });
          return new Lease<Member>(this.context, granted, sentAt);
        },
        () => this.#waiting.first !== undefined,
      );
      this.#leases.add(lease);
      if (!lease.acceptsMembers(requester.clock.now())) {
        this.#attemptFailed('each lease took over half its TTL to arrive, so raise ttlMs');
      }
    } catch (error) {
      // Those who came after the last caller gave up ask again.
      if (!failedAs(error, 'unanswered')) throw error;
    } finally {
      this.#granting = undefined;
    }
  }

  #attemptFailed(problem: string): void {
    for (const deadline of this.#waiting.toArray()) deadline.attemptFailed(problem);
  }
}
