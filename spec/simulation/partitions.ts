import { EventEmitter } from 'node:events';
import { PartitionMovedError, Partitions, type Hold, type LockEventPayloads } from '../../lib';
import { onAbort } from '../../lib/abort';
import { LOCK_EVENTS, type LockEmitter } from '../../lib/locks/events';
import { IDLE_READ_MS } from '../../lib/partitions/membership';
import type { Caller } from './caller';
import type { Call } from './calls';
import { PROMPT_MS, type Process } from './process';
import { work } from './work';
import type { World } from './world';

const NAME = 'g';
const RULE = 'partitions are spread evenly';
/** A worker stays for this long, and then until it has seen the group settled. */
const STAY_MS = 4000;
const LOOK_EVERY_MS = 500;
/** A process that is frozen for longer than this has crashed, and the group must do without it. */
const LONGEST_PAUSE_MS = 60_000;

interface Worker {
  readonly count: number;
  readonly signal: AbortSignal;
  /** The holds whose callbacks are running. */
  readonly holds: Set<Hold>;
  /** How many of them are in the plan's work, which may ignore their signal. */
  busy: number;
}

/** Knows what the workers of one schedule own, and by when that must be even. */
class Group {
  readonly workers = new Map<Process, Worker>();
  #changedAt = 0;

  constructor(private readonly world: World) {}

  changed(): void {
    this.#changedAt = this.world.scheduler.now;
  }

  /** Every partition has an owner. Where the workers agree on the count, their shares are even. */
  get settled(): boolean {
    const live = [...this.workers].filter(([process, { signal }]) => {
      return !this.#hasCrashed(process) && !process.closing && !signal.aborted;
    });
    const counts = live.map(([, { count }]) => count);
    const owned = live.map(([, { holds }]) => [...holds].filter(({ signal }) => !signal.aborted));
    if (new Set(owned.flat().map(({ name }) => name)).size < Math.max(...counts)) return false;
    const shares = owned.map(({ length }) => length);
    return new Set(counts).size > 1 || Math.max(...shares) - Math.min(...shares) <= 1;
  }

  get overdue(): boolean {
    const { processes, plan, referee, scheduler } = this.world;
    if ([...this.workers].some(([process, { busy }]) => busy && !this.#hasCrashed(process)))
      return false;
    const troubles = processes.flatMap((process) => [
      process.troubledUntil,
      this.#hasCrashed(process) ? 0 : process.pausedUntil,
    ]);
    const since = Math.max(this.#changedAt, ...troubles, ...plan.faults.map(({ at }) => at));
    const unheardMs = referee.tally.has('lost hint') ? IDLE_READ_MS * 1.05 : 0;
    return scheduler.now > since + Math.max(plan.ttlMs, 4000) + 2 * PROMPT_MS + unheardMs;
  }

  #hasCrashed(process: Process): boolean {
    return process.pausedUntil > this.world.scheduler.now + LONGEST_PAUSE_MS;
  }
}

const groups = new WeakMap<World, Group>();

/** Gives each acquisition of the group's locks a `Caller`, which checks it as any other is checked. */
function followLocks(call: Call): { callerOf(hold: Hold): Caller; stop(): void } {
  const { client } = call.process;
  const waiting = new Map<string, { caller: Caller; emitter: EventEmitter }>();
  const granted = new Map<string, { caller: Caller; emitter: EventEmitter }>();
  const start = (name: string) => {
    const emitter = new EventEmitter();
    const mode = name.includes('/') ? 'exclusive' : 'shared';
    const names = [name.replace('/', '%2F')];
    return { emitter, caller: call.follow(emitter as LockEmitter, { names, mode }) };
  };
  const stops = LOCK_EVENTS.map((event) => {
    const listener = (payload: Partial<LockEventPayloads['acquired']>) => {
      const name = String(payload.name);
      if (!new RegExp(`^${NAME}[/:]`).test(name)) return;
      const id = `${name} ${payload.token}`;
      if (event === 'renewed' || event === 'lost' || event === 'released') {
        return void granted.get(id)?.emitter.emit(event, payload);
      }
      const acquisition = waiting.get(name) ?? start(name);
      if (event === 'queued') waiting.set(name, acquisition);
      else waiting.delete(name);
      if (event === 'acquired') granted.set(id, acquisition);
      acquisition.emitter.emit(event, payload);
    };
    client.on(event, listener);
    return () => client.off(event, listener);
  });
  return {
    callerOf: ({ name, token }) => granted.get(`${name} ${token}`)!.caller,
    stop: () => stops.forEach((stop) => stop()),
  };
}

/** One worker of a group. Workers with the other TTL also have another number of partitions. */
export async function workOnPartitions(call: Call): Promise<void> {
  const { world, process, plan } = call;
  const { referee, ledger } = world;
  const group = groups.get(world) ?? new Group(world);
  groups.set(world, group);
  // A client's events do not say which of its workers they are for.
  if (group.workers.has(process)) return;

  call.leaseOptions.stallTimeoutMs = Infinity;
  const leave = new AbortController();
  const worker = {
    count: plan.otherTtl ? 7 : 5,
    signal: leave.signal,
    holds: new Set<Hold>(),
    busy: 0,
  };
  const locks = followLocks(call);
  let terms = 0;

  async function own(hold: Hold): Promise<void> {
    const caller = locks.callerOf(hold);
    const term = caller.term!;
    worker.holds.add(hold);
    const stopped = new Promise<void>((resolve) => onAbort(hold.signal, resolve));
    void stopped.then(() => {
      if (!(hold.signal.reason instanceof PartitionMovedError)) return;
      referee.count('moved partition');
      if (ledger.wasQueuedBehind(term.entries[0]!)) return;
      caller.fail(RULE, `was asked to hand ${hold.name} over to no one`);
    });
    try {
      if (++terms <= 2) {
        worker.busy++;
        await work(caller, hold, plan.work).finally(() => (worker.busy--, group.changed()));
      }
      term.working = true;
      await stopped;
    } finally {
      term.working = false;
      worker.holds.delete(hold);
    }
  }

  async function leaveOnceSettled(): Promise<void> {
    for (let waitMs = STAY_MS; !leave.signal.aborted; waitMs = LOOK_EVERY_MS) {
      await process.sleep(waitMs);
      if (leave.signal.aborted || process.closing) return;
      if (group.settled) break;
      if (group.overdue) referee.fail(RULE, `${process.name} is in a group that does not settle`);
    }
    referee.count(`settled group of ${group.workers.size}`);
    leave.abort();
  }

  const { signal } = call.options;
  const stopListening = signal && onAbort(signal, () => leave.abort(signal.reason));
  onAbort(leave.signal, () => group.changed());
  group.workers.set(process, worker);
  group.changed();
  void leaveOnceSettled();
  try {
    await new Partitions(process.client, NAME, { ...call.leaseOptions, count: worker.count })
      .on('exited', () => referee.count('exited partition'))
      .run(own, { signal: leave.signal });
  } finally {
    leave.abort();
    stopListening?.();
    locks.stop();
    group.workers.delete(process);
    group.changed();
  }
}
