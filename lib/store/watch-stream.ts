import type { IDuplexStream, IWatchRequest, IWatchResponse } from 'etcd3';
import { Alarm, systemClock } from '../clock';
import type { Cluster } from './cluster';
import { STALE_TOKEN } from './failures';
import { retry } from './retry';
import { FAILOVER_MS, failedAs, type Hint, type WatchRequest } from './store';

type Stream = IDuplexStream<IWatchRequest, IWatchResponse>;

interface Watch {
  readonly request: WatchRequest;
  readonly hint: Hint;
}

/** One gRPC stream, until it is ended or fails. */
class Session {
  readonly #stream: Stream;
  readonly #silence: Alarm;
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

  constructor(stream: Stream, watches: Iterable<Watch>) {
    this.#stream = stream;
    this.#silence = new Alarm(systemClock, () => this.end(new Error('a watch was not confirmed')));
    stream.on('error', (error) => this.end(error));
    stream.on('end', () => this.end(new Error('etcd ended the watch stream')));
    stream.on('data', (response) => this.#receive(response));
    for (const watch of watches) this.create(watch);
  }

  /** Starts at the present: etcd serves a watch from a past revision up to 100 ms late. */
  create(watch: Watch): void {
    const { key, end = '', puts } = watch.request;
    const id = this.#nextId++;
    this.#watches.set(id, watch);
    this.#ids.set(watch, id);
    this.#expect(1);
    const span = { key: Buffer.from(key), range_end: Buffer.from(end) };
    this.#stream.write({
      create_request: { ...span, watch_id: id, filters: puts ? [] : ['Noput'] },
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
    this.#finish(error);
    this.#watches.clear();
    this.#silence.cancel();
    this.#stream.end();
    this.#stream.cancel();
  }

  #expect(change: 1 | -1): void {
    this.#unconfirmed += change;
    if (change < 0) this.#silence.cancel();
    if (this.#unconfirmed > 0) this.#silence.ringBy(systemClock.now() + FAILOVER_MS);
  }

  #receive(response: IWatchResponse): void {
    const watch = this.#watches.get(Number(response.watch_id));
    if (response.canceled && (response.created || watch)) {
      const reason = response.cancel_reason || 'compacted';
      // A stream keeps the token that it opened with. To outlive that is no fault of the member.
      const outlived = this.#served && STALE_TOKEN.test(reason);
      this.end(outlived ? undefined : new Error(`etcd cancelled a watch: ${reason}`));
    } else if (response.created) {
      this.#served = true;
      this.#expect(-1);
      watch?.hint(Number(response.header.revision));
    } else {
      for (const { kv } of response.events) watch?.hint(Number(kv.mod_revision), kv.key.toString());
    }
  }
}

/** All of a store's watches, on one stream that is open only while there are any. */
export class WatchStream {
  readonly #cluster: Cluster;
  readonly #watches = new Set<Watch>();
  #session: Session | undefined;
  #running = false;

  constructor(cluster: Cluster) {
    this.#cluster = cluster;
  }

  add(request: WatchRequest, hint: Hint): () => void {
    const watch = { request, hint };
    this.#watches.add(watch);
    this.#session?.create(watch);
    if (!this.#running) void this.#run();
    return () => {
      if (!this.#watches.delete(watch)) return;
      if (this.#watches.size > 0) return this.#session?.cancel(watch);
      this.#session?.end();
      this.#session = undefined;
    };
  }

  async #run(): Promise<void> {
    this.#running = true;
    while (this.#watches.size > 0) {
      await retry(
        () => this.#serve(),
        (error) => this.#watches.size > 0 && !failedAs(error, 'closed'),
      ).catch((error: unknown) => {
        if (failedAs(error, 'closed')) this.#watches.clear();
      });
    }
    this.#running = false;
  }

  #serve(): Promise<void> {
    return this.#cluster.call(async (etcd, options) => {
      const stream = await etcd.watchClient.watch(options);
      const session = (this.#session = new Session(stream, this.#watches));
      if (this.#watches.size === 0) session.end();
      try {
        await session.finished;
      } finally {
        this.#session = undefined;
      }
    }, Infinity);
  }
}
