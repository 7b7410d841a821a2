import assert from 'node:assert/strict';
import type { LockName } from '../../errors';
import type { Pruning } from './harness';
import { assertFenced, type Checks, DONE, outcomeOf, Scene } from './scene';

export function pruningChecks<Input>(pruning: Pruning<Input>): Checks<Input> {
  /** A scene on a target that no other check uses, since a floor holds for the whole target. */
  function alone({ harness }: Scene<Input>) {
    const scene = new Scene({ ...harness, target: (place) => pruning.target(place) });
    const call = { signal: new AbortController().signal, progress: () => undefined };
    const named = (ends: LockName) => [ends].flat().map((end) => scene.place + end);
    return {
      scene,
      open: (token: number, ends: LockName) => scene.open(token, named(ends)),
      prune: async (floor: number) => pruning.target(scene.place).prune?.(floor, call),
    };
  }

  return {
    async 'prunes the fences below the floor, and goes on refusing their tokens'(shared) {
      const { scene, open, prune } = alone(shared);
      const older = await open(5, 'a');
      await (
        await open(7, 'a')
      )('kept');
      await open(9, 'b');
      assert.equal(await prune(10), 2);
      assertFenced(await outcomeOf(older('late')), 5, 10);
      assertFenced(await outcomeOf(open(5, 'a')), 5, 10);
      await scene.assertHolds('kept');
      assert.equal(await prune(10), 0);
    },

    async 'prunes no fence at or above the floor, and opens a pruned name at the floor'(shared) {
      const { scene, open, prune } = alone(shared);
      const [atFloor, above] = [await open(10, 'a'), await open(100, 'b')];
      await open(9, 'c');
      assert.equal(await prune(10), 1);
      assertFenced(await outcomeOf(open(11, 'b')), 11, 100);
      for (const [turn, write] of [atFloor, above, await open(10, 'c')].entries()) {
        await write(`turn ${turn}`);
        await scene.assertHolds(`turn ${turn}`);
      }
    },

    async 'never lowers the floor, and raises none of several names below it'(shared) {
      const { open, prune } = alone(shared);
      await open(7, 'a');
      await prune(2 ** 53 - 2);
      await prune(3);
      assertFenced(await outcomeOf(open(5, ['a', 'b'])), 5, 2 ** 53 - 2);
      assert.equal(await prune(2 ** 53 - 1), 0);
    },

    async 'keeps the fences that are raised while it prunes'(shared) {
      const { open, prune } = alone(shared);
      const ends = Array.from({ length: 20 }, (_, index) => `n${index}`);
      for (const end of ends) await open(5, end);
      const pruned = prune(10);
      const writers = await Promise.all(ends.map((end) => open(12, end)));
      await pruned;
      for (const write of writers) assert.equal(await outcomeOf(write('live')), DONE);
      for (const end of ends) assertFenced(await outcomeOf(open(11, end)), 11, 12);
    },
  };
}
