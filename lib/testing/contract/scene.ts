import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import type { LockName } from '../../errors';
import { isFenced } from '../../fencing/errors';
import { FencedWriter } from '../../fencing/writer';
import type { TargetHarness, Trial } from './harness';

/** How long a check waits for something that must happen. */
const WAIT_MS = 45_000;

export const DONE = Symbol('done');

/** Checks by their titles. */
export type Checks<Input> = Record<string, (scene: Scene<Input>) => Promise<void>>;

/** {@link DONE}, or what `promise` rejected with. */
export function outcomeOf(promise: Promise<unknown>): Promise<unknown> {
  return promise.then(
    () => DONE,
    (error: unknown) => error,
  );
}

export function assertFenced(outcome: unknown, token: number, highest: number): void {
  assert(isFenced(outcome), `Expected a FencedError, but got ${String(outcome)}.`);
  assert.deepEqual({ token: outcome.token, highest: outcome.highest }, { token, highest });
}

export async function eventually(what: string, holds: () => unknown): Promise<void> {
  const deadline = performance.now() + WAIT_MS;
  while (!(await holds())) {
    assert(performance.now() < deadline, `Waited ${WAIT_MS} ms in vain until ${what}.`);
    await sleep(5);
  }
}

/** Settles as `promise` does, but fails the check where that takes too long. */
export async function inTime<T>(what: string, promise: Promise<T>): Promise<T> {
  let settled = false;
  void outcomeOf(promise).then(() => (settled = true));
  await eventually(what, () => settled);
  return promise;
}

/** One check's own place in the store, which is also the name of its lock. */
export class Scene<Input> {
  readonly place = `p${randomBytes(8).toString('hex')}`;

  constructor(readonly harness: TargetHarness<Input>) {}

  /** Opens a new target, and returns the function that writes a value to it. */
  async open(token: number, name: LockName = this.place) {
    const writer = await FencedWriter.open({ name, token }, this.harness.target(this.place));
    return (value: string): Promise<unknown> => writer.write(this.harness.input(this.place, value));
  }

  async write(token: number, value: string): Promise<void> {
    const write = await this.open(token);
    await write(value);
  }

  read(): Promise<string | undefined> {
    return this.harness.read(this.place);
  }

  async assertHolds(value: string | undefined): Promise<void> {
    assert.equal(await this.read(), value);
  }

  /** Has `write` store `value` under token 5, runs `meanwhile` in its pause, and gives its outcome. */
  async interrupt(
    write: (trial: Trial<Input>) => Promise<unknown>,
    value: string,
    meanwhile: () => Promise<unknown>,
  ): Promise<unknown> {
    const { place } = this;
    let acting: Promise<unknown> | undefined;
    const outcome = await outcomeOf(
      write({
        place,
        value,
        open: (target) => FencedWriter.open({ name: place, token: 5 }, target),
        pause: async () => {
          await outcomeOf((acting ??= meanwhile()));
        },
      }),
    );
    assert(acting, `The harness never paused the write, which ended as ${String(outcome)}.`);
    await acting;
    return outcome;
  }
}
