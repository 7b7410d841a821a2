import { RETRY_MS, type Connection } from '../grpc/connection';
import type { Header } from '../grpc/decode';
import { closedError } from '../grpc/failures';
import { failedAs, FAILOVER_MS, StoreError, type StoreListener } from '../store';
import { now } from '../timers';
import { Identity } from './identity';
import type { Members } from './members';
import { Search } from './search';

/** How often a store that is in use looks for members whose cluster it does not know yet. */
const SURVEY_MS = 10_000;
/**
 * The least time between two moves away from a member that answers probes. An overloaded cluster
 * fails calls on every member, and each move costs it handshakes and the restart of every watch.
 */
const MOVE_INTERVAL_MS = FAILOVER_MS;

/**
 * How far a reply's revision can be trusted: `logged` where the call went through etcd's log,
 * `linearizable` for a read that asked a majority, and otherwise `local`.
 */
export type Consistency = 'logged' | 'linearizable' | 'local';

interface Waiting {
  readonly promise: Promise<Connection>;
  resolve(connection: Connection): void;
  reject(error: unknown): void;
}

/** Sends calls to one member for as long as it works, and then to another of the same cluster. */
export class Cluster {
  readonly #members: Members;
  readonly #listener: StoreListener;
  readonly #identity = new Identity((error) => this.#replaced(error));
  #current: Connection | undefined;
  /** The current connection, and retired ones that may still have calls in flight. */
  #connections: Connection[] = [];
  /** The search for a connection, while there is none or the current one has stalled. */
  #search: Search | undefined;
  /** The search for another member, where the current one answers probes but has failed a call. */
  #move: Search | undefined;
  /** Every search that may still be running, so that `close` can stop them. */
  #searches: Search[] = [];
  /** The calls that have no connection to go to. */
  #waiting: Waiting | undefined;
  #searchedAt = -Infinity;
  #movedAt = -Infinity;
  #closed = false;

  constructor(members: Members, listener: StoreListener) {
    this.#members = members;
    this.#listener = listener;
  }

  /** The connection for a call that is about to be sent. */
  connection(): Connection | Promise<Connection> {
    if (this.#closed) throw closedError();
    if (this.#current) {
      if (now() - this.#searchedAt > SURVEY_MS) this.#survey();
      return this.#current;
    }
    const { promise } = (this.#waiting ??= waiting());
    this.#find();
    return promise;
  }

  /**
   * Call it just before a request is sent. It returns a check for the header of the reply, which
   * throws where the reply is from another cluster, or has a lower revision than was seen before.
   */
  verifier(connection: Connection, consistency: Consistency): (header: Header) => void {
    const { history } = this.#identity;
    const floor = consistency === 'local' ? 0 : (history?.revision ?? 0);
    return ({ clusterId, revision, term }) => {
      connection.sawTerm(term);
      // etcd's gRPC proxy makes up some replies itself, and names no cluster in them.
      if (clusterId === '0') return;
      if (history === this.#identity.history && clusterId === history?.clusterId) {
        history.revision = Math.max(history.revision, revision);
        if (revision >= floor) return;
        if (consistency === 'logged') this.#identity.fellTo(revision);
      }
      // The search for the next connection tells a restore from a member that only lags.
      const problem = 'the reply is from another cluster, or from the past';
      const error = new StoreError('unanswered', `${connection.label}: ${problem}`);
      connection.retire(error);
      throw error;
    };
  }

  close(): void {
    this.#closed = true;
    for (const search of this.#searches) search.stop();
    this.#takeWaiting()?.reject(closedError());
    for (const connection of this.#connections) connection.close();
    this.#members.close();
  }

  #find(): void {
    if (this.#search || this.#closed) return;
    const delayMs = Math.max(this.#searchedAt + RETRY_MS - now(), 0);
    this.#searchedAt = now() + delayMs;
    const search = this.#newSearch(
      (connection) => this.#use(connection),
      (error) => {
        if (this.#search !== search) return;
        this.#search = undefined;
        this.#takeWaiting()?.reject(error);
      },
    );
    this.#search = search.start(delayMs);
  }

  /** A member that was down at first, or is new behind a name, may be in another cluster. */
  #survey(): void {
    this.#searchedAt = now() - RETRY_MS;
    this.#newSearch((newcomer) => {
      newcomer.close();
      // Its revision can only be compared with those of the others in a search of them all.
      this.#newSearch().start(0).stopAfter(FAILOVER_MS);
    })
      .start(0, ({ label }) => !this.#identity.knows(label))
      .stopAfter(FAILOVER_MS);
  }

  /** A member can answer probes and still fail calls, as where it cannot forward keepalives. */
  #moveFrom(connection: Connection): void {
    if (this.#move?.over === false || this.#members.labels().length < 2) return;
    if (now() - this.#movedAt < MOVE_INTERVAL_MS) return;
    this.#move = this.#newSearch((other) => {
      if (this.#current !== connection) return other.close();
      this.#movedAt = now();
      this.#search?.stop();
      this.#use(other);
    }).start(0, ({ label }) => label !== connection.label);
    this.#move.stopAfter(FAILOVER_MS);
  }

  #newSearch(found?: (connection: Connection) => void, failed?: (error: unknown) => void): Search {
    const search = new Search(this.#members, this.#identity, {
      found,
      failed: (error) => {
        if (failedAs(error, 'unsafe')) this.#current?.retire(error as StoreError);
        failed?.(error);
      },
    });
    this.#searches = [...this.#searches.filter(({ over }) => !over), search];
    return search;
  }

  #use(connection: Connection): void {
    this.#search = undefined;
    for (const earlier of this.#connections) earlier.supersede();
    this.#connections = [...this.#connections.filter(({ closed }) => !closed), connection];
    this.#current = connection;
    connection.use({
      stalled: () => this.#find(),
      recovered: () => {
        this.#search?.stop();
        this.#search = undefined;
      },
      failedCall: () => this.#moveFrom(connection),
      retired: (error) => {
        this.#current = undefined;
        this.#listener.disconnected(connection.host, error);
      },
    });
    this.#takeWaiting()?.resolve(connection);
    this.#listener.connected(connection.host);
  }

  /** Ends the calls in flight and the watches, which belong to the old cluster. */
  #replaced(error: StoreError): void {
    const lost = new StoreError('unanswered', error.message);
    for (const connection of this.#connections) connection.close(lost);
    this.#listener.replaced(error);
  }

  #takeWaiting(): Waiting | undefined {
    const taken = this.#waiting;
    this.#waiting = undefined;
    return taken;
  }
}

function waiting(): Waiting {
  let settle!: Omit<Waiting, 'promise'>;
  const promise = new Promise<Connection>((resolve, reject) => (settle = { resolve, reject }));
  return { promise, ...settle };
}
