import type { Metadata } from '@grpc/grpc-js';
import { ANONYMOUS, metadataOf } from '../grpc/connection';
import { needsToken, OvertakenError } from '../grpc/failures';
import { Rpc } from '../grpc/rpc';
import type { EtcdSettings } from '../options';
import { StoreError } from '../store';
import type { Cluster } from './cluster';

/** Makes one call, unary or streaming, and settles when it has ended. */
export type Send<T> = (rpc: Rpc) => Promise<T>;

type Auth = NonNullable<EtcdSettings['auth']>;

/** Checking a password is slow by design. */
const LOGIN_FAILOVER_MS = 5000;

/** Makes calls as the configured user, and logs in whenever etcd wants a new token. */
export class Session {
  readonly #cluster: Cluster;
  readonly #auth: Auth | undefined;
  #login: Promise<Metadata> | undefined;

  constructor(cluster: Cluster, auth: Auth | undefined) {
    this.#cluster = cluster;
    this.#auth = auth;
  }

  call<T>(send: Send<T>, failoverMs: number): Promise<T> {
    if (this.#auth) return this.#callAsUser(this.#auth, send, failoverMs);
    return this.#send(send, ANONYMOUS, failoverMs);
  }

  /** Makes the next call log in anew. */
  logOut(): void {
    this.#login = undefined;
  }

  async #send<T>(send: Send<T>, metadata: Metadata, failoverMs: number): Promise<T> {
    const connection = this.#cluster.connection();
    const open = connection instanceof Promise ? await connection : connection;
    return send(new Rpc(open, metadata, failoverMs));
  }

  async #callAsUser<T>(auth: Auth, send: Send<T>, failoverMs: number): Promise<T> {
    for (let attempt = 1; ; attempt++) {
      // First, since a new connection can show that the cluster is not the one that gave the token.
      await this.#cluster.connection();
      const login = (this.#login ??= this.#logIn(auth));
      let metadata: Metadata | undefined;
      try {
        metadata = await login;
        return await this.#send(send, metadata, failoverMs);
      } catch (error) {
        // A token holds an index of etcd's log, and a member that has not reached that index makes
        // the call wait. After a restore it may never reach it, so such a call drops the token too.
        const doubtful = !metadata || needsToken(error) || error instanceof OvertakenError;
        if (doubtful && this.#login === login) this.logOut();
        if (!needsToken(error)) throw error;
        if (attempt > 1) throw new StoreError('unanswered', (error as Error).message);
      }
    }
  }

  async #logIn({ username: name, password, callOptions }: Auth): Promise<Metadata> {
    const params = { name, password };
    const options =
      typeof callOptions === 'function'
        ? callOptions({ service: 'Auth', method: 'authenticate', params, isStream: false })
        : callOptions;
    // A deadline that is a fixed time would fail every log-in after it.
    const send = (rpc: Rpc) => rpc.auth.authenticate(params, { ...options, deadline: Infinity });
    try {
      return metadataOf((await this.#send(send, ANONYMOUS, LOGIN_FAILOVER_MS)).token);
    } catch (error) {
      // Clients get their passwords before an operator turns auth on.
      if (String(error).includes('authentication is not enabled')) return ANONYMOUS;
      throw error;
    }
  }
}
