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

/** What a member said when it was connected to. */
export interface Sighting {
  readonly clusterId: string;
  readonly revision: number;
  /** The history whose revision it has fallen behind, if any. */
  readonly behind: History | undefined;
}

/** Knows which cluster the store talks to, and notices when that is another one, or two. */
export class Identity {
  #history: History | undefined;
  /** By member. One that is silent is taken to be in the cluster in which it was last seen. */
  readonly #clusterIds = new Map<string, string>();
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
    const floor = history?.revision ?? 0;
    const fell = ({ clusterId, revision }: Header) =>
      clusterId === history?.clusterId && revision < floor;
    let header = await connection.probe();
    // On older releases, a member that wakes from a pause can answer a read from the past.
    if (fell(header)) header = await connection.call<TxnReply>('txn', LOGGED_NO_OP, PROBE);
    const { clusterId, revision } = header;
    return { clusterId, revision, behind: fell(header) ? history : undefined };
  }

  /**
   * Takes in what one search has found among the `current` members, and throws `unsafe` where they
   * are in more than one cluster.
   */
  review(sightings: ReadonlyMap<string, Sighting>, current: readonly string[]): void {
    const known = this.#clusterIds;
    // A member that has changed its cluster shows a restore, which the silent ones will share.
    const restored = [...sightings].some(([label, { clusterId }]) => {
      return (known.get(label) ?? clusterId) !== clusterId;
    });
    for (const label of known.keys()) if (restored || !current.includes(label)) known.delete(label);
    for (const [label, { clusterId }] of sightings) known.set(label, clusterId);

    if (new Set(known.values()).size > 1) {
      const list = [...known].map(([label, id]) => `${label} is in ${hex(id)}`).join(', ');
      const error = new StoreError(
        'unsafe',
        `The hosts are members of different etcd clusters, each of which would grant the same ` +
          `lock: ${list}. Name the members of one cluster only.`,
      );
      this.#replace(undefined, error);
      throw error;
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

  #replace(history: History | undefined, error: StoreError): void {
    const hadOne = this.#history !== undefined;
    this.#history = history;
    if (hadOne) this.#onReplaced(error);
  }
}

/** As etcdctl shows it. */
const hex = (clusterId: string) => BigInt(clusterId).toString(16);

function replacedError(change: string): StoreError {
  return new StoreError('unsafe', `${change}, so it was restored or replaced.`);
}
