import { expect } from 'chai';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import { FencedError, WriteUnknownError } from '../../lib/errors';
import { chunksOf, type Content } from '../../lib/fencing/content';
import { narrowOwner } from '../../lib/fencing/owner';
import type { Fence, Target } from '../../lib/fencing/target';
import { targetContract } from '../../lib/testing/contract/contract';
import type { TargetHarness } from '../../lib/testing/contract/harness';

const FLAWS = {
  'checks and then writes': 'refuses a prepared write',
  'refuses an equal token': 'accepts tokens 5, 5 and 7',
  'compares tokens as text': 'orders tokens as numbers',
  'raises the fence only on a write': 'by opening alone',
  'folds the case of names': 'refuses another lock',
  'resends after a lost reply': 'does not repeat',
  'checks again after a lost reply': 'does not call such a write refused',
  'ignores the signal': 'stops a quiet stream',
  'reports no progress': 'reports progress',
  'reads a stream as it finds it': 'whole or not at all',
  'keeps every value in memory': 'without keeping it in memory',
};

/** A store in memory that is sound but for `flaw`, and for keeping its values. */
function flawed(flaw: keyof typeof FLAWS): TargetHarness<Content> {
  let stored: Fence | undefined;
  let value: Buffer | undefined;

  function check(token: number) {
    const highest = stored?.token ?? 0;
    const lower = flaw === 'compares tokens as text' ? `${token}` < `${highest}` : token < highest;
    if (lower) throw new FencedError(token, highest);
  }

  const target = (faults: { before?(): Promise<void>; after?(): Promise<void> } = {}) =>
    ({
      async open({ names, token }) {
        if (flaw === 'folds the case of names') names = names.map((name) => name.toLowerCase());
        const fence = { names: narrowOwner(stored?.names, names), token };
        check(flaw === 'refuses an equal token' ? token - 1 : token);
        if (flaw !== 'raises the fence only on a write') stored = fence;
        return async (content, call) => {
          if (flaw === 'reports no progress') call = { ...call, progress() {} };
          if (flaw === 'reads a stream as it finds it' && content instanceof Readable) {
            content = await buffer(content);
          }
          const chunks = [];
          try {
            for await (const chunk of chunksOf(content, call)) chunks.push(chunk);
          } catch (error) {
            if (flaw !== 'ignores the signal') throw error;
          }
          check(token);
          await faults.before?.();
          if (flaw !== 'checks and then writes') check(token);
          [stored, value] = [fence, Buffer.concat(chunks)];
          if (!faults.after) return;
          await faults.after();
          if (flaw === 'checks again after a lost reply') check(token);
          if (flaw !== 'resends after a lost reply') throw new WriteUnknownError('no reply');
          value = Buffer.concat(chunks);
        };
      },
    }) satisfies Target<Content>;

  return {
    holds: 'one value',
    target: () => target(),
    input: (_place, text) => text,
    read: async () => value?.toString(),
    writePaused: async (trial) =>
      (await trial.open(target({ before: trial.pause }))).write(trial.value),
    writeLosingReply: async (trial) =>
      (await trial.open(target({ after: trial.pause }))).write(trial.value),
    streaming: {
      bytes: 16 * 1024 * 1024,
      input: (stream) => stream,
      size: async () => value!.length,
      leftovers: async () => [],
    },
  };
}

const PRUNING_FLAWS = {
  'keeps no floor': 'goes on refusing their tokens',
  'prunes the fence at the floor': 'prunes no fence at or above',
  'lets the floor fall': 'never lowers the floor',
  'deletes what it listed earlier': 'raised while it prunes',
};

/** A store in memory with a fence for each name, whose pruning is sound but for `flaw`. */
function pruned(flaw?: keyof typeof PRUNING_FLAWS): TargetHarness<string> {
  const fences = new Map<string, number>();
  let floor = 0;
  let value: string | undefined;
  const target: Target<string> = {
    async open({ names, token }) {
      const check = () => {
        const highest = Math.max(...names.map((name) => fences.get(name) ?? floor));
        if (highest > token) throw new FencedError(token, highest);
      };
      check();
      for (const name of names) fences.set(name, token);
      return async (input) => void (check(), (value = input));
    },
    async prune(below) {
      if (flaw !== 'keeps no floor')
        floor = Math.max(below, flaw === 'lets the floor fall' ? 0 : floor);
      if (flaw === 'prunes the fence at the floor') below++;
      const stale = [...fences].filter(([, token]) => token < below);
      if (flaw === 'deletes what it listed earlier') await new Promise(setImmediate);
      for (const [name] of stale) fences.delete(name);
      return stale.length;
    },
  };
  return {
    holds: 'many values',
    target: () => target,
    input: (_place, text) => text,
    read: async () => value,
    writePaused: () => expect.fail('No check of pruning pauses a write.'),
    pruning: { target: () => target },
  };
}

describe('the target contract', () => {
  const passes = (harness: TargetHarness<any>, words: string) =>
    targetContract(harness)
      .find(({ title }) => title.includes(words))!
      .run()
      .then(
        () => true,
        () => false,
      );

  for (const [flaw, words] of Object.entries(FLAWS) as [keyof typeof FLAWS, string][]) {
    it(`fails a target that ${flaw}`, async () => {
      expect(await passes(flawed(flaw), words)).to.equal(false);
      if (flaw === 'keeps every value in memory') return;
      expect(
        await passes(flawed('keeps every value in memory'), words),
        'without the flaw',
      ).to.equal(true);
    });
  }

  for (const [flaw, words] of Object.entries(PRUNING_FLAWS)) {
    it(`fails a target that ${flaw}`, async () => {
      expect(await passes(pruned(flaw as keyof typeof PRUNING_FLAWS), words)).to.equal(false);
      expect(await passes(pruned(), words), 'without the flaw').to.equal(true);
    });
  }
});
