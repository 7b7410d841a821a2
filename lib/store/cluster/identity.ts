import { PROBE, type Connection } from '../grpc/connection';
import type { Header, TxnReply } from '../grpc/decode';
import { encodeTxn } from '../grpc/encode';
import { StoreError } from '../store';

/** Changes nothing, but being nested goes through etcd's log, so its revision is never stale. */
const LOGGED_NO_OP = encodeTxn({
  when: [],
  success: [{ op: 'txn', when: [], success: [], failure: [] }],
  failure: [],
});

/** One cluster, for as long as its revision has only risen. */
export interface History {
  readonly clusterId: string;
  /** The highest that was seen. No linearizable call that is sent later can see a lower one. */
  revision: number;
}

/** What a member reported on a new connection. */
export interface Sighting {
  readonly connection: Connection;
  readonly clusterId: string;
  readonly revision: number;
  /** The history whose revision the member has fallen behind, if any. */
  readonly behind: History | undefined;
}

/** Knows which cluster the store talks to. It notices a restore, and hosts in two clusters. */
export class Identity {
  #history: History | undefined;
  /** By member. One that is silent is taken to be in the cluster in which it was last seen. */
  readonly #clusterIds = new Map<string, string>();
  /** Two members that were found to be in separate clusters with the same id. */
  #separate: { readonly labels: readonly string[]; readonly evidence: string } | undefined;
  readonly #onReplaced: (error: StoreError) => void;

  constructor(onReplaced: (error: StoreError) => void) {
    this.#onReplaced = onReplaced;
  }

  get history(): History | undefined {
    return this.#history;
  }

  /** Whether the member is known to be in the cluster that is in use. */
  knows(label: string): boolean {
    return this.#history !== undefined && this.#clusterIds.get(label) === this.#history.clusterId;
  }

  /** Probes a new connection. */
  async sight(connection: Connection): Promise<Sighting> {
    const history = this.#history;
    const seen = history && { ...history };
    const header = await ask(connection, seen);
    const { clusterId, revision } = header;
    const behind = isBehind(header, seen) ? history : undefined;
    return { connection, clusterId, revision, behind };
  }

  /**
   * Throws `unsafe` where two members have the same cluster id but are in separate clusters. etcd
   * derives the id from its settings, so all servers that run alone with the defaults share one.
   * Within a cluster, a member that is asked later never reports a lower revision than another did.
   */
  async compare(one: Sighting, other: Sighting): Promise<void> {
    const [lower, higher] = one.revision < other.revision ? [one, other] : [other, one];
    if (!isBehind(lower, higher)) return;
    const header = await ask(lower.connection, higher).catch((error: unknown) => {
      // A member that has stopped answering proves nothing.
      if (!(error instanceof StoreError)) throw error;
    });
    if (!header || !isBehind(header, higher)) return;
    const labels = [higher.connection.label, lower.connection.label] as const;
    const evidence =
      `${labels[0]} is at revision ${higher.revision} and ${labels[1]} at ${header.revision}, ` +
      'although their cluster id is the same';
    this.#separate = { labels, evidence };
    this.#refuse(evidence);
  }

  /**
   * Records what one search has found, and throws `unsafe` where the members are in more than one
   * cluster. Each sighting must have passed {@link compare}.
   *
   * @param current - The labels of all the members that the hosts now lead to.
   */
  review(sightings: ReadonlyMap<string, Sighting>, current: readonly string[]): void {
    const known = this.#clusterIds;
    // Where one member's cluster id has changed, the silent members were probably restored too.
    const restored = [...sightings].some(([label, { clusterId }]) => {
      return (known.get(label) ?? clusterId) !== clusterId;
    });
    for (const label of known.keys()) if (restored || !current.includes(label)) known.delete(label);
    for (const [label, { clusterId }] of sightings) known.set(label, clusterId);
    if (new Set(known.values()).size > 1) {
      this.#refuse([...known].map(([label, id]) => `${label} is in ${hex(id)}`).join(', '));
    }

    if (this.#separate) {
      const { labels, evidence } = this.#separate;
      const agree = labels.every((label) => sightings.has(label));
      if (!agree && labels.every((label) => current.includes(label))) this.#refuse(evidence);
      this.#separate = undefined;
    }

    for (const { clusterId, revision, behind } of sightings.values()) {
      const history = this.#history;
      if (history?.clusterId !== clusterId) {
        const change = `The id of the etcd cluster has changed to ${hex(clusterId)}`;
        this.#replace({ clusterId, revision }, replacedError(change));
      } else if (behind === history) this.fellTo(revision);
    }
  }

  /** Starts a new history, since a reply that went through etcd's log had an old revision. */
  fellTo(revision: number): void {
    if (!this.#history) return;
    const { clusterId, revision: was } = this.#history;
    const change = `etcd's revision has fallen from ${was} to ${revision}`;
    this.#replace({ clusterId, revision }, replacedError(change));
  }

  #refuse(evidence: string): never {
    const error = new StoreError(
      'unsafe',
      'The hosts are members of different etcd clusters, each of which would grant the same ' +
        `lock: ${evidence}. Name the members of one cluster only.`,
    );
    this.#replace(undefined, error);
    throw error;
  }

  #replace(history: History | undefined, error: StoreError): void {
    const hadOne = this.#history !== undefined;
    this.#history = history;
    if (hadOne) this.#onReplaced(error);
  }
}

/** Whether a member has the cluster id that was seen earlier, and a lower revision. */
function isBehind({ clusterId, revision }: History, seen: History | undefined): boolean {
  return clusterId === seen?.clusterId && revision < seen.revision;
}

/** Probes a member. Where it seems to be behind what was `seen`, it is asked through etcd's log. */
async function ask(connection: Connection, seen: History | undefined): Promise<Header> {
  const header = await connection.probe();
  // On older releases, a member that wakes from a pause can answer a read from the past.
  return isBehind(header, seen) ? connection.call<TxnReply>('txn', LOGGED_NO_OP, PROBE) : header;
}

/** As etcdctl shows it. */
const hex = (clusterId: string) => BigInt(clusterId).toString(16);

function replacedError(change: string): StoreError {
  return new StoreError('unsafe', `${change}, so it was restored or replaced.`);
}
