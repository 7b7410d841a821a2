import { uptime } from 'node:os';

/** Linux gives the uptime to a hundredth of a second, and other systems to a second. */
const UPTIME_ERROR_MS = process.platform === 'linux' ? 100 : 1100;
/** Reading the uptime is a system call, so it is done this often, and when the wall clock jumps. */
const CHECK_EVERY_MS = 100;

/** The clocks that {@link bootTimeClock} reads, in milliseconds. */
export interface ClockSources {
  monotonic(): number;
  wall(): number;
  uptime(): number;
}

/** Looks the globals up at each use, so that it follows fake timers. */
export const SYSTEM_SOURCES: ClockSources = {
  monotonic: () => performance.now(),
  wall: () => Date.now(),
  uptime: () => uptime() * 1000,
};

/**
 * A monotonic clock that also counts the time in which the machine was suspended. The system's
 * monotonic clock stops then, while etcd's leases run on. The uptime does not stop.
 */
export function bootTimeClock(sources: ClockSources): () => number {
  // The uptime is read first, so a pause between the two readings cannot pass for a suspension.
  const measureOffset = () => sources.uptime() - sources.monotonic();
  let offset: number | undefined;
  let suspendedMs = 0;
  let checked = { monotonic: -Infinity, wall: 0 };

  return () => {
    const monotonic = sources.monotonic();
    const wall = sources.wall();
    const sinceCheckMs = Math.max(monotonic - checked.monotonic, Math.abs(wall - checked.wall));
    if (sinceCheckMs > CHECK_EVERY_MS) {
      checked = { monotonic, wall };
      const measured = measureOffset();
      offset ??= measured;
      if (measured - offset > UPTIME_ERROR_MS) {
        suspendedMs += measured - offset;
        offset = measured;
      }
    }
    return monotonic + suspendedMs;
  };
}
