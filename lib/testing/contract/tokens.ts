import assert from 'node:assert/strict';
import { isFenced } from '../../fencing/errors';
import { assertFenced, type Checks, DONE, outcomeOf } from './scene';

/** Neighbours that text order, 32 bits or a 14-digit float would confuse. */
const RISING = [9, 10, 2 ** 31, 2 ** 32 + 1, 1e15, 1e15 + 1, 2 ** 53 - 2, 2 ** 53 - 1];

export const tokenChecks = <Input>(): Checks<Input> => ({
  async 'accepts tokens 5, 5 and 7, and then refuses 5'(scene) {
    const first = await scene.open(5);
    await first('one');
    await scene.write(5, 'two');
    await scene.assertHolds('two');
    await scene.write(7, 'three');
    assertFenced(await outcomeOf(first('four')), 5, 7);
    assertFenced(await outcomeOf(scene.open(5)), 5, 7);
    await scene.assertHolds('three');
  },

  async 'lets two writers with one token take turns'(scene) {
    const [one, other] = [await scene.open(5), await scene.open(5)];
    for (const [turn, write] of [one, other, one, other].entries()) {
      await write(`turn ${turn}`);
      await scene.assertHolds(`turn ${turn}`);
    }
  },

  async 'shuts an older holder out by opening alone, and keeps the value'(scene) {
    const older = await scene.open(5);
    await scene.assertHolds(undefined);
    await older('kept');
    await scene.open(7);
    assertFenced(await outcomeOf(older('late')), 5, 7);
    await scene.assertHolds('kept');
  },

  async 'orders tokens as numbers at every size'(scene) {
    let older = { token: 2, write: await scene.open(2) };
    for (const token of RISING) {
      const write = await scene.open(token);
      await write(`by ${token}`);
      assertFenced(await outcomeOf(older.write('late')), older.token, token);
      assertFenced(await outcomeOf(scene.open(older.token)), older.token, token);
      await scene.assertHolds(`by ${token}`);
      older = { token, write };
    }
  },

  async 'leaves only the highest of twenty first openers able to write'(scene) {
    const tokens = Array.from({ length: 20 }, (_, index) => ((index * 7) % 20) + 1);
    const opening = tokens.map((token) => ({ token, writer: scene.open(token) }));
    await Promise.allSettled(opening.map(({ writer }) => writer));
    for (const { token, writer } of opening) {
      const outcome = await outcomeOf(writer.then((write) => write(`by ${token}`)));
      if (token === 20) assert.equal(outcome, DONE);
      else assert(isFenced(outcome), `Token ${token} ended as ${String(outcome)}.`);
    }
    await scene.assertHolds('by 20');
  },

  async 'accepts twenty first openers that share a token'(scene) {
    const writers = await Promise.all(Array.from({ length: 20 }, () => scene.open(5)));
    for (const write of [writers[0], writers[19]]) await write?.('shared');
    await scene.assertHolds('shared');
  },
});
