import { performance } from 'node:perf_hooks';

/** The network runs in real time, so the store must not follow timers that a test fakes later. */
export const { setTimeout, clearTimeout, setInterval, clearInterval, setImmediate } = globalThis;

/** Monotonic milliseconds. */
export const now: () => number = performance.now.bind(performance);
