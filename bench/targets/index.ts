// Times each target's fenced write beside the same write without a fence. A target is a file in
// cases/, which exports `cases`, and `withStreamTarget` if it takes streams.
import { readdirSync } from 'node:fs';
import { join, parse } from 'node:path';
import { startScript } from '../../spec/support';
import { printTable } from '../support';
import { loadCases } from './case';
import { measure } from './measure';

const TARGETS = readdirSync(join(__dirname, 'cases')).map((file) => parse(file).name);

async function time(target: string): Promise<void> {
  const { cases, withStreamTarget } = loadCases(target);
  const rows = [];
  for await (const each of cases()) {
    const { unfencedMs, fencedMs, pairs } = await measure(each);
    rows.push([each.title, unfencedMs, fencedMs, fencedMs / unfencedMs, pairs]);
  }
  printTable(`Target: ${target}`, [['', 'unfenced ms', 'fenced ms', 'ratio', 'pairs'], ...rows]);
  if (withStreamTarget) {
    console.log(`\n${await startScript(join(__dirname, 'memory.ts'), [target]).succeeded()}`);
  }
}

/** `targets` runs them all, and `targets-NAME` one. */
export const targetParts = {
  async targets() {
    for (const target of TARGETS) await time(target);
  },
  ...Object.fromEntries(TARGETS.map((target) => [`targets-${target}`, () => time(target)])),
};
