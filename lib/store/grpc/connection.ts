import { connectivityState, Metadata, status as Code } from '@grpc/grpc-js';
import type { CallOptions, Client } from '@grpc/grpc-js';
import type { IResponseHeader } from 'etcd3';
import { failedAs, FAILOVER_MS, StoreError } from '../store';
import { setTimeout } from '../timers';
import type { Channel } from './channel';
import type { Deadlines } from './deadlines';
import type { Header, TxnReply } from './decode';
import { errorOf, type Status } from './failures';
import { Monitor, type CallProfile, type Monitored } from './monitor';
import { METHODS, type MethodName } from './service';

/** What the connection that is in use reports. */
export interface ConnectionListener {
  /** Nothing shows that it works. Repeated for as long as a call waits. */
  stalled(): void;
  /** Its member has answered a probe. */
  recovered(): void;
  /** A call got no answer from it, though it may still answer probes. */
  failedCall(): void;
  /** It takes no more calls. */
  retired(error: StoreError): void;
}

/** The metadata of a call by the user with this token. */
export function metadataOf(token = ''): Metadata {
  const metadata = new Metadata();
  // A member without a leader then refuses the call, where it would have stayed silent.
  metadata.set('hasleader', 'true');
  if (token) metadata.set('token', token);
  return metadata;
}

/** The least time from one attempt on a member to the next, where the first fails at once. */
export const RETRY_MS = 200;
export const ANONYMOUS = metadataOf();
export const PROBE: CallProfile = { kind: 'probe', failoverMs: FAILOVER_MS };

/** etcd's gRPC proxy leaves the header out of the replies that it makes up itself. */
export function headerOf(reply: { header: IResponseHeader | null }): Header {
  const { cluster_id = '0', revision = 0, raft_term = 0 } = reply.header ?? {};
  return { clusterId: cluster_id, revision: Number(revision), term: Number(raft_term) };
}

/**
 * One socket to one member. Each call is sent once. A connection that is retired lets the calls in
 * flight finish, and then closes.
 */
export class Connection implements Monitored {
  readonly #channel: Channel;
  readonly #monitor: Monitor;
  readonly #onRetired = new Set<(error: StoreError) => void>();
  #state: { is: 'open' } | { is: 'retired' | 'closed'; error: StoreError } = { is: 'open' };
  #listener: ConnectionListener | undefined;
  #probing = false;

  constructor(
    readonly host: string,
    readonly label: string,
    channel: Channel,
    deadlines: Deadlines,
  ) {
    this.#channel = channel;
    this.#monitor = new Monitor(this, deadlines);
  }

  get client(): Client {
    return this.#channel.client;
  }

  get bytesRead(): number {
    return this.#channel.bytesRead;
  }

  get closed(): boolean {
    return this.#state.is === 'closed';
  }

  /** Throws why it takes no more calls, if that is so. */
  assertOpen(): void {
    if (this.#state.is !== 'open') throw this.#state.error;
  }

  /** Puts a connection that has answered a probe into use. */
  use(listener: ConnectionListener): void {
    this.#listener = listener;
    const retire = () => this.retire(this.#error('the connection was closed'));
    const { READY } = connectivityState;
    this.client.getChannel().watchConnectivityState(READY, Infinity, () => queueMicrotask(retire));
  }

  call<Reply>(
    method: MethodName,
    request: object,
    profile: CallProfile,
    metadata = ANONYMOUS,
    options: CallOptions = {},
  ): Promise<Reply> {
    return new Promise((resolve, reject) => {
      this.assertOpen();
      const { path, requestSerialize, responseDeserialize } = METHODS[method];
      const call = this.client.makeUnaryRequest(
        path,
        requestSerialize as (request: object) => Buffer,
        responseDeserialize as (bytes: Buffer) => Reply,
        request,
        metadata,
        options,
        (status, reply) => {
          if (status) this.#fail(this.explain(status), profile, reject);
          else resolve(reply as Reply);
          pending.end(!status);
        },
      );
      const pending = this.expect(profile, (error) => {
        reject(error);
        call.cancel();
      });
      call.on('metadata', pending.replying);
    });
  }

  /** Times the wait for a reply, and calls `abort` if that is given up. */
  expect(profile: CallProfile, abort: (error: Error) => void) {
    const place = this.#monitor.begin(profile, (error) => {
      abort(error);
      end(false);
      if (this.#state.is === 'open') this.#listener?.failedCall();
    });
    const end = (answered: boolean) => {
      this.#monitor.end(place, answered);
      if (this.#state.is === 'retired' && this.#monitor.idle) this.close(this.#state.error);
    };
    return { end, replying: () => void (place.value.replying = true) };
  }

  /** The error for a call's status. If that is `unanswered`, the member is also probed. */
  explain({ code, details }: Status): Error {
    const cause = code === Code.UNAVAILABLE ? this.#channel.error?.message : undefined;
    const error = errorOf(this.label, { code, details: cause ?? details });
    if (code !== Code.CANCELLED && failedAs(error, 'unanswered') && this.#state.is === 'open') {
      this.late();
      this.#listener?.failedCall();
    }
    return error;
  }

  /** Resolves once the member has heard from a majority. It needs no log-in. */
  async probe(): Promise<Header> {
    let header: Header;
    try {
      header = headerOf(await this.call('range', { key: Buffer.of(0), count_only: true }, PROBE));
    } catch (error) {
      if (!failedAs(error, 'denied')) throw error;
      // etcd checks permissions after a majority has answered, so the refusal is proof enough. An
      // empty transaction needs no permission, and gets the header that the refusal lacks.
      header = await this.call<TxnReply>('txn', Buffer.of(), PROBE);
    }
    this.sawTerm(header.term);
    return header;
  }

  sawTerm(term: number): void {
    if (term > this.#monitor.term) this.#monitor.term = term;
  }

  late(): void {
    if (this.#probing || !this.#listener || this.#state.is !== 'open') return;
    this.#probing = true;
    const overtake = this.#monitor.probing();
    this.probe().then(
      () => {
        this.#probing = false;
        overtake();
        if (this.#state.is === 'open') this.#listener?.recovered();
      },
      (error: unknown) => {
        this.retire(error instanceof StoreError ? error : this.#error(String(error)));
      },
    );
  }

  stalled(): void {
    if (!this.#monitor.superseded) this.#listener?.stalled();
  }

  dead(error: StoreError): void {
    this.close(error);
  }

  /** Lets a stream end, which it would not do by itself. Returns a function that stops listening. */
  onRetired(callback: (error: StoreError) => void): () => void {
    const state = this.#state;
    if (state.is === 'open') this.#onRetired.add(callback);
    else queueMicrotask(() => callback(state.error));
    return () => this.#onRetired.delete(callback);
  }

  retire(error: StoreError): void {
    if (this.#state.is !== 'open') return;
    this.#state = { is: 'retired', error };
    this.#listener?.retired(error);
    for (const callback of this.#onRetired) callback(error);
    if (this.#monitor.idle) this.close(error);
  }

  /** Retires it since another connection works. Its calls are then given up after a short silence. */
  supersede(): void {
    this.#monitor.superseded = true;
    this.retire(this.#error('it left a call unanswered, and another connection works'));
  }

  /** Fails whatever is in flight with `error`. */
  close(error = this.#error('the connection was given up')): void {
    this.retire(error);
    if (this.closed) return;
    this.#state = { is: 'closed', error };
    this.#monitor.abortAll(error);
    this.#channel.close();
  }

  /** Delays the rejection where the connection stays in use, or the caller would repeat at once. */
  #fail(error: Error, profile: CallProfile, reject: (error: Error) => void): void {
    const repeatable = failedAs(error, 'unanswered') && profile !== PROBE;
    if (repeatable && this.#listener && this.#state.is === 'open') {
      setTimeout(() => reject(error), RETRY_MS);
    } else reject(error);
  }

  #error(reason: string): StoreError {
    return new StoreError('unanswered', `${this.label}: ${reason}`);
  }
}
