import type { Member } from '../grpc/channel';
import { RETRY_MS, type Connection } from '../grpc/connection';
import { noMemberError } from '../grpc/failures';
import { FAILOVER_MS, StoreError } from '../store';
import { clearTimeout, now, setTimeout } from '../timers';
import type { Identity, Sighting } from './identity';
import type { Members } from './members';
import { checkRelease } from './release';

/** After this long, a second attempt starts while the first goes on, in case packets were lost. */
const OVERLAP_MS = 1000;
/** After the first answer, how long the choice waits for members whose cluster is not known. */
const GRACE_MS = { min: 100, max: 500 };

export interface SearchListener {
  /**
   * Takes over the connection to use. It is called at most once, and not after `failed`. Without
   * it, the search only checks the members, and closes every connection at its end.
   */
  found: ((connection: Connection) => void) | undefined;
  /** No member can be used. After `found`, only where a late answer shows that none is safe. */
  failed(error: unknown): void;
}

/**
 * Connects to all the members at once, and finds one that can reach a majority. Until one attempt
 * has succeeded, none is ended for being slow.
 */
export class Search {
  #state: 'searching' | 'choosing' | 'found' | 'over' = 'searching';
  /** The hosts that are being looked up, and the members whose first attempt has not ended. */
  readonly #awaited = new Set<string | Member>();
  readonly #tried = new Set<string>();
  /** The latest error of each member, grouped by host. */
  readonly #errors = new Map<string, Map<string, Error>>();
  /** The members that have answered, by label, and the earliest first. */
  readonly #sightings = new Map<string, Sighting>();
  readonly #connections = new Set<Connection>();
  readonly #timers = new Set<NodeJS.Timeout>();

  constructor(
    private readonly members: Members,
    private readonly identity: Identity,
    private readonly listener: SearchListener,
  ) {}

  get over(): boolean {
    return this.#state === 'over';
  }

  /** Starts after `delayMs`, with those members that are `wanted`. */
  start(delayMs: number, wanted: (member: Member) => boolean = () => true): this {
    const begin = () => {
      for (const host of this.members.hosts) this.#awaited.add(host);
      for (const host of this.members.hosts) void this.#tryHost(host, wanted);
    };
    if (delayMs > 0) this.#after(delayMs, begin);
    else begin();
    return this;
  }

  /** Ends every attempt, and reports nothing more. */
  stop(): void {
    this.#state = 'over';
    for (const timer of this.#timers) clearTimeout(timer);
    for (const connection of this.#connections) connection.close();
  }

  /** Ends it after `ms`, unless it has ended by then. */
  stopAfter(ms: number): void {
    if (!this.over) this.#after(ms, () => this.stop());
  }

  async #tryHost(host: string, wanted: (member: Member) => boolean): Promise<void> {
    try {
      for (const member of (await this.members.of(host)).filter(wanted)) {
        if (this.#tried.has(member.label)) continue;
        this.#tried.add(member.label);
        this.#awaited.add(member);
        void this.#attempt(member, OVERLAP_MS).finally(() => this.#ended(member));
      }
    } catch (error) {
      this.#noteFailure(host, error);
    }
    this.#ended(host);
    // A member that has moved can get its new address while the old one is still being waited for.
    this.#after(OVERLAP_MS, () => {
      if (this.#state === 'searching') void this.#tryHost(host, wanted);
    });
  }

  /** Starts the next attempt too, when this one has failed or has taken `overlapMs`. */
  async #attempt(member: Member, overlapMs: number): Promise<void> {
    if (this.over) return;
    const startedAt = now();
    let followed = false;
    const again = () => {
      if (followed || this.#state !== 'searching') return;
      followed = true;
      void this.#attempt(member, 2 * OVERLAP_MS);
    };
    this.#after(overlapMs, again);
    let connection: Connection | undefined;
    try {
      this.#connections.add((connection = this.members.connect(member)));
      const [sighting] = await Promise.all([
        this.identity.sight(connection),
        checkRelease(connection),
      ]);
      const [first] = this.#sightings.values();
      if (first) await this.identity.compare(first, sighting);
      this.#answered(sighting, now() - startedAt);
    } catch (error) {
      if (connection) {
        this.#connections.delete(connection);
        this.members.giveBack(connection, error);
      }
      this.#noteFailure(member.host, error, member.label);
      this.#after(startedAt + RETRY_MS - now(), again);
    }
  }

  #answered(sighting: Sighting, tookMs: number): void {
    this.#sightings.set(sighting.connection.label, sighting);
    if (this.#state === 'found') this.#review();
    if (this.#state !== 'searching') return;
    this.#state = 'choosing';
    const same = sighting.clusterId === this.identity.history?.clusterId && !sighting.behind;
    const known = this.members.labels().every((label) => this.identity.knows(label));
    if (same && known) this.#choose();
    else this.#after(Math.min(GRACE_MS.min + tookMs, GRACE_MS.max), () => this.#choose());
  }

  #ended(awaited: string | Member): void {
    this.#awaited.delete(awaited);
    if (this.#awaited.size > 0) return;
    const errors = [...this.#errors.values()].map((byMember) => [...byMember.values()]);
    if (this.#state === 'searching') this.#fail(noMemberError(errors));
    this.#choose();
    this.stop();
  }

  /**
   * Of the members that have answered, takes the earliest in `hosts`. Those that have not answered
   * get some more time, since one of them may be in another cluster.
   */
  #choose(): void {
    if (this.#state !== 'choosing' || !this.#review()) return;
    const order = this.members.labels();
    const working = [...this.#sightings.values()].map(({ connection }) => connection);
    const chosen = working.reduce((best, each) => {
      return order.indexOf(each.label) < order.indexOf(best.label) ? each : best;
    });
    this.#state = 'found';
    this.stopAfter(FAILOVER_MS);
    if (!this.listener.found) return;
    this.#connections.delete(chosen);
    this.listener.found(chosen);
  }

  #review(): boolean {
    try {
      this.identity.review(this.#sightings, this.members.labels());
    } catch (error) {
      this.#fail(error);
    }
    return !this.over;
  }

  /** An unsafe cluster, or a bug, ends the search. Any other failure is that of one member. */
  #noteFailure(host: string, error: unknown, label = host): void {
    if (!(error instanceof StoreError) || error.failure === 'unsafe') this.#fail(error);
    else this.#errors.set(host, new Map(this.#errors.get(host)).set(label, error));
  }

  #fail(error: unknown): void {
    if (this.over) return;
    this.stop();
    this.listener.failed(error);
  }

  #after(ms: number, callback: () => void): void {
    if (this.over) return;
    const timer = setTimeout(() => this.#timers.delete(timer) && callback(), Math.max(ms, 0));
    this.#timers.add(timer);
  }
}
