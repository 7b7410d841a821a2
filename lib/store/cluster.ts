import { setTimeout as delay } from 'node:timers/promises';
import { systemClock } from '../clock';
import { Connection, type Send } from './connection';
import { needsToken, noMemberError } from './failures';
import type { EtcdOptions } from './options';
import { FAILOVER_MS, failedAs, StoreError, type Txn, type TxnResult } from './store';

type Call<T> = (connection: Connection, token?: string) => Promise<T>;

/** The head start that each member has over the next, when one is being chosen. */
const STAGGER_MS = 100;
/** The least time from one choice to the next, however many calls are failing and repeating. */
const CHOICE_SPACING_MS = 200;
/** Checking a password is slow by design. */
const LOGIN_TIMEOUT_MS = 5000;

/** A read that is answered, if only by a refusal, once the member has heard from a majority. */
const probe: Send<unknown> = (etcd, options) =>
  etcd.kv.range({ key: Buffer.from([0]), count_only: true }, options);

/** Sends calls to one member for as long as it answers, and then to another. */
export class Cluster {
  readonly #hosts: readonly string[];
  readonly #options: EtcdOptions;
  readonly #connections = new Set<Connection>();
  #current: Connection | undefined;
  #choosing: Promise<Connection> | undefined;
  /** The index of the member to try first. */
  #preferred = 0;
  #nextChoiceAt = 0;
  #token: Promise<string> | undefined;
  /** How many connections were given up since the token was last accepted. */
  #givenUp = 0;
  #closed = false;

  constructor(hosts: readonly string[], options: EtcdOptions) {
    this.#hosts = hosts;
    this.#options = options;
  }

  call<T>(send: Send<T>, timeoutMs: number): Promise<T> {
    return this.#attempt((connection, token) => connection.call(send, timeoutMs, token));
  }

  txn(txn: Txn, timeoutMs: number): Promise<TxnResult> {
    return this.#attempt((connection, token) => connection.txn(txn, timeoutMs, token));
  }

  close(): void {
    this.#closed = true;
    this.#keepOnly(undefined);
  }

  async #attempt<T>(call: Call<T>): Promise<T> {
    const connection = this.#current ?? (await (this.#choosing ??= this.#choose()));
    try {
      return await (this.#options.auth ? this.#callAsUser(connection, call) : call(connection));
    } catch (error) {
      if (failedAs(error, 'unanswered') && connection === this.#current) {
        this.#preferred = this.#hosts.indexOf(connection.host) + 1;
        this.#keepOnly(undefined);
        // A token names a place in etcd's log, for which a restored cluster waits without end.
        // One silence does not void it, or all clients of a lost member would log in at once.
        if (++this.#givenUp > 1) this.#token = undefined;
      }
      throw error;
    }
  }

  /** Races the members, so that one that is silent costs only its head start. */
  async #choose(): Promise<Connection> {
    const race = new AbortController();
    const first = this.#preferred % this.#hosts.length;
    const hosts = [...this.#hosts.slice(first), ...this.#hosts.slice(0, first)];
    const pauseMs = Math.max(this.#nextChoiceAt - systemClock.now(), 0);
    this.#nextChoiceAt = systemClock.now() + pauseMs + CHOICE_SPACING_MS;
    let chosen: Connection | undefined;
    try {
      chosen = await Promise.any(
        hosts.map(async (host, place) => {
          const waitMs = pauseMs + place * STAGGER_MS;
          if (waitMs > 0) await delay(waitMs, undefined, { signal: race.signal });
          return this.#connect(host);
        }),
      );
      return chosen;
    } catch (error) {
      if (this.#closed) throw new StoreError('closed', 'the client is closed');
      throw noMemberError((error as AggregateError).errors as Error[]);
    } finally {
      race.abort();
      this.#keepOnly(this.#closed ? undefined : chosen);
      this.#choosing = undefined;
    }
  }

  async #connect(host: string): Promise<Connection> {
    if (this.#closed) throw new StoreError('closed', 'the client is closed');
    const connection = new Connection(host, this.#options);
    this.#connections.add(connection);
    await connection.call(probe, FAILOVER_MS).catch((error: unknown) => {
      if (!failedAs(error, 'denied')) throw error;
    });
    return connection;
  }

  #keepOnly(current: Connection | undefined): void {
    this.#current = current;
    for (const connection of this.#connections) {
      if (connection === current) continue;
      this.#connections.delete(connection);
      connection.close();
    }
  }

  /**
   * etcd3's own log-in is not used: it ignores `grpcOptions`, leaks a channel each time, and does
   * not renew the token for a stream.
   */
  async #callAsUser<T>(connection: Connection, call: Call<T>): Promise<T> {
    for (let attempt = 1; ; attempt++) {
      const token = (this.#token ??= this.#logIn(connection));
      try {
        const result = await call(connection, await token);
        this.#givenUp = 0;
        return result;
      } catch (error) {
        if (!needsToken(error)) throw error;
        if (this.#token === token) this.#token = undefined;
        if (attempt > 1) throw new StoreError('unanswered', (error as Error).message);
      }
    }
  }

  async #logIn(connection: Connection): Promise<string> {
    const { username: name, password, callOptions } = this.#options.auth ?? {};
    const params = { name, password };
    const own =
      typeof callOptions === 'function'
        ? callOptions({ service: 'Auth', method: 'authenticate', params, isStream: false })
        : callOptions;
    try {
      const { token } = await connection.call(
        (etcd, options) => etcd.auth.authenticate(params, { ...own, ...options }),
        LOGIN_TIMEOUT_MS,
      );
      return token;
    } catch (error) {
      // Clients get their passwords before an operator turns auth on.
      if (String(error).includes('authentication is not enabled')) return '';
      this.#token = undefined;
      throw error;
    }
  }
}
