import { median } from '../support/measure';
import type { Case } from './case';

const WARM_UP = { ms: 400, pairs: 2 };
const RUN = { ms: 1500, pairs: 9 };

/** Runs the two in turn, each first as often as the other, so that drift falls on both alike. */
async function sample(subject: Case, least: typeof RUN) {
  const times = { unfenced: [] as number[], fenced: [] as number[] };
  const order: (keyof typeof times)[] = ['unfenced', 'fenced'];
  const end = performance.now() + least.ms;
  while (times.fenced.length < least.pairs || performance.now() < end) {
    for (const side of order.reverse()) {
      const start = performance.now();
      await subject[side]();
      times[side].push(performance.now() - start);
    }
  }
  return times;
}

export async function measure(subject: Case) {
  await sample(subject, WARM_UP);
  const { unfenced, fenced } = await sample(subject, RUN);
  return { unfencedMs: median(unfenced), fencedMs: median(fenced), pairs: fenced.length };
}
