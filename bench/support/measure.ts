/** A rate, and how long one operation took. */
export interface Sample {
  perSecond: number;
  p50Ms: number;
  p99Ms: number;
}

/** The work of a cycle that times the lock alone. */
export const nothing = async () => {};

export function percentile(values: readonly number[], fraction: number): number {
  const sorted = Float64Array.from(values).sort();
  return sorted[Math.min(Math.floor(fraction * sorted.length), sorted.length - 1)] ?? NaN;
}

export const median = (values: readonly number[]) => percentile(values, 0.5);

/** Has `workers` callers repeat `operation` for `ms`, each starting the next as the last ends. */
export async function measure(
  workers: number,
  ms: number,
  operation: (worker: number) => Promise<unknown>,
): Promise<Sample> {
  const latencies: number[] = [];
  const start = performance.now();
  await Promise.all(
    Array.from({ length: workers }, async (_, worker) => {
      for (let now = start; now < start + ms;) {
        await operation(worker);
        const began = now;
        now = performance.now();
        latencies.push(now - began);
      }
    }),
  );
  return {
    perSecond: (1000 * latencies.length) / (performance.now() - start),
    p50Ms: median(latencies),
    p99Ms: percentile(latencies, 0.99),
  };
}

/**
 * Runs the contenders in turn, so that a change in the machine's mood meets them all. Each figure
 * is the median of `rounds`, after a round that warms up.
 */
export async function interleave(
  contenders: Record<string, () => Promise<Sample>>,
  rounds = 5,
): Promise<Record<string, Sample>> {
  const runs = Object.entries(contenders).map(([name, run]) => ({
    name,
    run,
    samples: [] as Sample[],
  }));
  for (let round = 0; round <= rounds; round++) {
    for (const { run, samples } of runs) {
      const sample = await run();
      if (round > 0) samples.push(sample);
    }
  }
  return Object.fromEntries(
    runs.map(({ name, samples }) => {
      const of = (field: keyof Sample) => median(samples.map((sample) => sample[field]));
      return [name, { perSecond: of('perSecond'), p50Ms: of('p50Ms'), p99Ms: of('p99Ms') }];
    }),
  );
}
