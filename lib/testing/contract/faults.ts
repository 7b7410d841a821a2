import assert from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { isUnknown } from '../../fencing/errors';
import { FencedWriter } from '../../fencing/writer';
import type { TargetHarness, Trial } from './harness';
import { assertFenced, type Checks, DONE, eventually, inTime, outcomeOf } from './scene';
import type { Scene } from './scene';

/** Takes over from a write that is frozen before its commit, and only then lets it go on. */
async function overtake<Input>(scene: Scene<Input>, value?: string): Promise<void> {
  await scene.write(5, 'before');
  const outcome = await scene.interrupt(
    (trial) => scene.harness.writePaused(trial),
    'late',
    async () => {
      const write = await inTime('the successor has opened', scene.open(7));
      if (value !== undefined) await write(value);
    },
  );
  // A store that makes the successor wait has cut the older holder off, with an error of its own.
  if (scene.harness.openWaits) assert.notEqual(outcome, DONE);
  else assertFenced(outcome, 5, 7);
  await scene.assertHolds(value ?? 'before');
}

export const overtakingChecks = <Input>(): Checks<Input> => ({
  'refuses a prepared write, though the successor has written nothing': (scene) => overtake(scene),
  'refuses a prepared write, though the successor has written the same bytes': (scene) =>
    overtake(scene, 'before'),
});

export const waitingChecks = <Input>(): Checks<Input> => ({
  async 'lets a prepared write commit before the successor has opened, or never'(scene) {
    await scene.write(5, 'before');
    let seen: Promise<unknown> | undefined;
    const outcome = await scene.interrupt(
      (trial) => scene.harness.writePaused(trial),
      'prepared',
      () => Promise.race([(seen = scene.open(7).then(() => scene.read())), sleep(300)]),
    );
    const value = outcome === DONE ? 'prepared' : 'before';
    assert.equal(await seen, value);
    await scene.assertHolds(value);
  },
});

export const frozenChecks = <Input>(): Checks<Input> => ({
  'lets a successor in while an older holder stays frozen inside its write': (scene) =>
    overtake(scene, 'successor'),
});

export function lostReplyChecks<Input>(
  write: (trial: Trial<Input>) => Promise<unknown>,
): Checks<Input> {
  async function loseReply(scene: Scene<Input>, nextToken?: number): Promise<void> {
    await scene.write(5, 'before');
    const outcome = await scene.interrupt(write, 'committed', async () => {
      await eventually('the write has committed', async () => (await scene.read()) === 'committed');
      if (nextToken !== undefined) await scene.write(nextToken, 'next');
    });
    assert(
      outcome === DONE || isUnknown(outcome),
      `A write that committed was reported as ${String(outcome)}.`,
    );
    await scene.assertHolds(nextToken === undefined ? 'committed' : 'next');
  }

  return {
    'reports a write whose reply was lost as done or unknown': (scene) => loseReply(scene),
    'does not call such a write refused after a takeover': (scene) => loseReply(scene, 7),
    'does not repeat such a write over a later one with the same token': (scene) =>
      loseReply(scene, 5),
  };
}

export function callbackChecks<Input>(
  callbacks: NonNullable<TargetHarness<Input>['callbacks']>,
): Checks<Input> {
  const open = ({ harness, place }: Scene<Input>) =>
    FencedWriter.open({ name: place, token: 5 }, harness.target(place));

  return {
    async 'undoes a callback that throws, passes its error on, and stays usable'(scene) {
      const writer = await open(scene);
      const error = new Error('The callback failed.');
      const outcome = await outcomeOf(writer.write(callbacks.throwing(scene.place, 'no', error)));
      assert.equal(outcome, error);
      await scene.assertHolds(undefined);
      await writer.write(scene.harness.input(scene.place, 'next'));
      await scene.assertHolds('next');
    },

    async 'reports a callback that swallows an error as done only if it committed'(scene) {
      const writer = await open(scene);
      const outcome = await outcomeOf(writer.write(callbacks.swallowing(scene.place, 'value')));
      await scene.assertHolds(outcome === DONE ? 'value' : undefined);
    },
  };
}
