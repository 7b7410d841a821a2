import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import type { EtcdStore } from '../../store/etcd-store';
import type { EtcdSettings } from '../../store/options';
import { clearTimeout, setTimeout } from '../../store/timers';
import type { Keeping, LeaseSnapshot, Standby } from './standby';

/** The one kind of message that the heartbeat thread gets. */
export interface KeepRequest {
  /** Requests with the same number share a connection. */
  readonly client: number;
  readonly settings: EtcdSettings;
  /** The `process.hrtime` from which the snapshot's times count. */
  readonly origin: bigint;
  readonly snapshot: LeaseSnapshot;
}

/** It lies beside this file. In a bundle, that is beside the bundle, so the name says whose it is. */
const FILE = 'etcd-fenced-lock-heartbeat.js';
const END_AFTER_IDLE_MS = 60_000;

/** The process's heartbeat thread. It runs only while it is needed, and never keeps the process alive. */
class HeartbeatThread {
  #worker: Worker | undefined;
  /** Why the last thread failed. */
  #failure: unknown;
  #leases = 0;
  #idleTimer: NodeJS.Timeout | undefined;

  keep(request: KeepRequest): Keeping {
    this.#leases++;
    clearTimeout(this.#idleTimer);
    try {
      (this.#worker ??= this.#start()).postMessage(request);
    } catch (error) {
      this.#failure = error;
    }
    return { whyNotStarted: () => this.#whyNotStarted(), end: () => this.#onLeaseReclaimed() };
  }

  #start(): Worker {
    // The program's own flags can be invalid in a thread, or load what it has no use for.
    // Only Yarn's Plug'n'Play is needed from NODE_OPTIONS, to find the thread's modules.
    const env = process.versions.pnp ? process.env : { ...process.env, NODE_OPTIONS: '' };
    const worker = new Worker(join(__dirname, FILE), {
      execArgv: [],
      env,
      name: 'etcd-fenced-lock',
    });
    const forget = () => {
      if (this.#worker === worker) this.#worker = undefined;
    };
    worker.on('exit', forget).on('error', (error) => {
      this.#failure = error;
      forget();
    });
    worker.unref();
    return worker;
  }

  #onLeaseReclaimed(): void {
    if (--this.#leases > 0) return;
    this.#idleTimer = setTimeout(() => {
      void this.#worker?.terminate();
      this.#worker = undefined;
    }, END_AFTER_IDLE_MS).unref();
  }

  /** A thread's error arrives only when the event loop turns, so often there is none to quote. */
  #whyNotStarted(): string {
    const failure = this.#failure instanceof Error ? ` (${this.#failure.message.trim()})` : '';
    return (
      `The event loop was blocked, and the heartbeat thread did not start in time${failure}. ` +
      `A bundled program needs the file ${FILE} beside it: see "Bundlers" in docs/long-work.md.`
    );
  }
}

const thread = new HeartbeatThread();
let clients = 0;

/** Has the heartbeat thread keep the leases of one client. */
export class ThreadStandby implements Standby {
  readonly #client = ++clients;

  constructor(private readonly store: EtcdStore) {}

  keep(snapshot: LeaseSnapshot): Keeping {
    // This is read after the client's clock was, so the thread can only understate the time since.
    // Its renewals then count for less, and entries are evicted later, which are both safe.
    const origin = process.hrtime.bigint();
    return thread.keep({ client: this.#client, settings: this.store.settings, origin, snapshot });
  }
}
