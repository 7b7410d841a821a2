import { LockClosedError, LockUnavailableError } from '../../lib';
import type { Entry } from './ledger';
import type { Weather } from './network';
import type { FaultPlan } from './plan';
import type { Process } from './process';
import type { World } from './world';

/** A crashed process does wake, long after the others have finished, so that it is checked too. */
const CRASH_MS = 600_000;
/** The most that `close` adds to its grace: a third of the longest TTL, a release and a revocation. */
const CLOSE_MS = 3400 + 5100 + 3100;

type Strike = (world: World, process: Process, fault: { ms: number; rate: number }) => void;

function setWeather(kind: Weather['kind']): Strike {
  return ({ scheduler }, process, { ms, rate }) => {
    process.network.weather = { kind, rate, until: scheduler.now + ms };
    if (kind !== 'storm') process.trouble(ms);
  };
}

/** Has an operator act on an entry, if there is one. */
function onEntry(act: (world: World, entry: Entry, process: Process) => void): Strike {
  return (world, process) => {
    const entry = world.scheduler.pick(world.ledger.entries);
    world.cluster.cause = 'operator';
    if (entry) act(world, entry, process);
  };
}

function deleteKey({ cluster }: World, { key }: Entry): void {
  cluster.database.txn({ when: [], success: [{ op: 'delete', key }], failure: [] });
}

export const FAULTS: Record<FaultPlan['kind'], Strike> = {
  storm: setWeather('storm'),
  partition: setWeather('partition'),
  refusal: setWeather('refusal'),
  deposed: setWeather('deposed'),
  outage(world, _, fault) {
    for (const process of world.processes) setWeather('partition')(world, process, fault);
    world.scheduler.after(fault.ms, () => world.elect());
  },
  election: (world) => world.elect(),
  /** A leader freezes and is replaced. It wakes to a keepalive, and then the process is cut off. */
  wokenLeader(world, process, fault) {
    const afterwards = () => setWeather('partition')(world, process, fault);
    process.network.oldLeader = { term: world.cluster.database.term, afterwards };
    world.elect();
  },
  suspend: (_, process, { ms }) => process.suspend(ms),
  /** An operator removes an entry whose process has just lost its connection without knowing. */
  deleteUnheard: onEntry((world, entry) => {
    setWeather('partition')(world, entry.process, { ms: 600, rate: 0 });
    deleteKey(world, entry);
  }),
  noSpace({ cluster, scheduler, processes }, _, { ms }) {
    cluster.fullUntil = Math.max(cluster.fullUntil, scheduler.now + ms);
    // The last refusal may still be on its way when there is space again.
    for (const process of processes) process.trouble(ms + 10);
  },
  pause: (_, process, { ms }) => process.pause(ms),
  crash({ ledger }, process) {
    process.pause(CRASH_MS);
    ledger.expectLapse(process);
  },
  close(_, process, { ms }) {
    process.start(0, async () => {
      if (process.closing) return;
      process.closing = true;
      await process.within(ms + CLOSE_MS, 'close()', process.client.close({ graceMs: ms }));
    });
  },
  revoke: onEntry(({ cluster, scheduler }, { lease, process }) => {
    process.leaseRevokedAt = scheduler.now;
    cluster.database.revoke(lease);
  }),
  delete: onEntry(deleteKey),
  forceRelease: onEntry(({ ledger }, { name, token }, process) => {
    ledger.condemned.add(`${name} ${token}`);
    process.start(0, async () => {
      try {
        await process.client
          .forceRelease(name, token)
          .finally(process.expectAnswer('forceRelease()'));
      } catch (error) {
        if (!(error instanceof LockUnavailableError || error instanceof LockClosedError))
          throw error;
      }
    });
  }),
};
