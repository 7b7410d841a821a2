import type { IDuplexStream, IWatchRequest, IWatchResponse } from 'etcd3';
import { FilterType } from 'etcd3/lib/rpc';
import type { Session } from './cluster/session';
import type { Connection } from './grpc/connection';
import { STALE_TOKEN, type Status } from './grpc/failures';
import { retry } from './retry';
import { FAILOVER_MS, failedAs, StoreError, type Hint, type WatchRequest } from './store';
import { setImmediate } from './timers';

type Stream = IDuplexStream<IWatchRequest, IWatchResponse>;

const CONFIRMATION = { kind: 'watch', failoverMs: FAILOVER_MS };

interface Watch {
  readonly request: WatchRequest;
  readonly hint: Hint;
}

/** One gRPC stream, until it is ended or fails. */
class OpenStream {
  readonly #stream: Stream;
  readonly #connection: Connection;
  readonly #stopListening: () => void;
  /** The wait for the next confirmation, while there are watches that lack theirs. */
  #pending: { end(answered: boolean): void } | undefined;
  #ended = false;
  readonly #watches = new Map<number, Watch>();
  readonly #ids = new Map<Watch, number>();
  /** From zero on each stream, since etcd's gRPC proxy counts so and ignores the id it is sent. */
  #nextId = 0;
  #unconfirmed = 0;
  #served = false;
  #finish: (error?: Error) => void = () => undefined;
  readonly finished = new Promise<void>((resolve, reject) => {
    this.#finish = (error) => (error ? reject(error) : resolve());
  });

  constructor(connection: Connection, stream: Stream, watches: Iterable<Watch>) {
    this.#stream = stream;
    this.#connection = connection;
    this.#stopListening = connection.onRetired((error) => this.end(error));
    stream.on('error', (error) => this.end(connection.explain(error as Error & Status)));
    stream.on('end', () => this.end(this.#error('etcd ended the watch stream')));
    stream.on('data', (response) => this.#receive(response));
    for (const watch of watches) this.create(watch);
  }

  /** Starts at the present: etcd serves a watch from a past revision up to 100 ms late. */
  create(watch: Watch): void {
    if (this.#ended) return;
    const { key, end = '', puts } = watch.request;
    const id = this.#nextId++;
    this.#watches.set(id, watch);
    this.#ids.set(watch, id);
    this.#expect(1);
    const span = { key: Buffer.from(key), range_end: Buffer.from(end) };
    this.#stream.write({
      create_request: { ...span, watch_id: id, filters: puts ? [] : [FilterType.Noput] },
    });
  }

  cancel(watch: Watch): void {
    const id = this.#ids.get(watch);
    if (id === undefined) return;
    this.#watches.delete(id);
    this.#ids.delete(watch);
    this.#stream.write({ cancel_request: { watch_id: id } });
  }

  end(error?: Error): void {
    if (this.#ended) return;
    this.#ended = true;
    this.#finish(error);
    this.#watches.clear();
    this.#ids.clear();
    this.#stopListening();
    this.#pending?.end(false);
    this.#stream.end();
    // gRPC opens a stream even though it was cancelled, where that was in the turn that made it.
    setImmediate(() => this.#stream.cancel());
  }

  #expect(change: 1 | -1): void {
    this.#unconfirmed += change;
    if (change < 0) {
      this.#pending?.end(true);
      this.#pending = undefined;
    }
    if (this.#unconfirmed === 0) return;
    this.#pending ??= this.#connection.expect(CONFIRMATION, (error) => this.end(error));
  }

  #error(reason: string): StoreError {
    return new StoreError('unanswered', `${this.#connection.label}: ${reason}`);
  }

  #receive(response: IWatchResponse): void {
    if (this.#ended) return;
    const watch = this.#watches.get(Number(response.watch_id));
    if (response.canceled && (response.created || watch)) {
      const reason = response.cancel_reason || 'compacted';
      // A stream keeps the token that it opened with. Once that expires, it is simply reopened.
      const outlived = this.#served && STALE_TOKEN.test(reason);
      this.end(outlived ? undefined : this.#error(`etcd cancelled a watch: ${reason}`));
    } else if (response.created) {
      this.#served = true;
      this.#expect(-1);
      watch?.hint(Number(response.header.revision));
    } else {
      for (const { kv } of response.events) watch?.hint(Number(kv.mod_revision), kv.key.toString());
    }
  }
}

/** `retry` gives up at once on a `TypeError`, and the loop around it would then never yield. */
function asRepeatable(cause: unknown): never {
  throw cause instanceof StoreError ? cause : new Error('A watch failed.', { cause });
}

/** All of a store's watches, on one stream that is open only while there are any. */
export class WatchStream {
  readonly #session: Session;
  readonly #watches = new Set<Watch>();
  #stream: OpenStream | undefined;
  #running = false;

  constructor(session: Session) {
    this.#session = session;
  }

  add(request: WatchRequest, hint: Hint): () => void {
    const watch = { request, hint };
    this.#watches.add(watch);
    this.#stream?.create(watch);
    if (!this.#running) void this.#run();
    return () => {
      if (!this.#watches.delete(watch)) return;
      if (this.#watches.size > 0) return this.#stream?.cancel(watch);
      this.#stream?.end();
      this.#stream = undefined;
    };
  }

  async #run(): Promise<void> {
    this.#running = true;
    while (this.#watches.size > 0) {
      await retry(
        () => this.#serve().catch(asRepeatable),
        (error) => this.#watches.size > 0 && !failedAs(error, 'closed'),
      ).catch((error: unknown) => {
        if (failedAs(error, 'closed')) this.#watches.clear();
      });
    }
    this.#running = false;
  }

  #serve(): Promise<void> {
    return this.#session.call(async (rpc) => {
      const stream = new OpenStream(rpc.connection, await rpc.watch.watch(), this.#watches);
      this.#stream = stream;
      if (this.#watches.size === 0) stream.end();
      try {
        await stream.finished;
      } finally {
        this.#stream = undefined;
      }
    }, FAILOVER_MS);
  }
}
