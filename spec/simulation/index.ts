// `npm run simulate -- [--count N] [--seed FIRST] [--without MECHANISM] [--trace]`
import { parseArgs } from 'node:util';
import { checkNumber } from '../../lib/arguments';
import { SABOTAGES } from './sabotage';
import { planOf, search, shrink, simulate } from './search';

async function main(): Promise<void> {
  const { values } = parseArgs({
    options: {
      count: { type: 'string', default: '10000' },
      seed: { type: 'string', default: '1' },
      without: { type: 'string' },
      trace: { type: 'boolean' },
    },
  });
  const bounds = { min: 1, max: 2 ** 30, integer: true };
  const seed = checkNumber('--seed', Number(values.seed), bounds);
  const count = checkNumber('--count', Number(values.count), bounds);
  const sabotages = new Map(Object.entries(SABOTAGES));
  const sabotage = sabotages.get(values.without ?? '');
  if (values.without !== undefined && !sabotage) {
    throw new RangeError(`--without takes one of ${[...sabotages.keys()].join(', ')}.`);
  }

  if (values.trace) {
    const { referee } = await simulate(planOf(seed), sabotage, console.log);
    process.exitCode = referee.violation ? 1 : 0;
    return;
  }
  const startedAt = performance.now();
  const { schedules, steps, tally, failure } = await search(seed, count, sabotage);
  const seconds = ((performance.now() - startedAt) / 1000).toFixed(1);
  if (failure) {
    const plan = await shrink(failure, sabotage);
    console.log(`The smallest schedule that breaks the same rule:\n${JSON.stringify(plan)}`);
    await simulate(plan, sabotage, console.log);
    console.log(`\nSeed ${failure.seed} breaks "${failure.rule}": ${failure.detail}`);
    process.exitCode = 1;
  } else {
    for (const [what, n] of [...tally].sort()) console.log(`${String(n).padStart(10)}  ${what}`);
  }
  console.log(
    `${schedules} schedules, ${steps} steps, ${seconds} s, ${failure ? 1 : 'no'} violation`,
  );
}

// A schedule would take the error of a closed pipe for a crash, and print that for ever.
process.stdout.on('error', () => process.exit(1));

main().catch((error: Error) => {
  console.error(error.message);
  process.exitCode = 2;
});
