import {
  callbackChecks,
  frozenChecks,
  lostReplyChecks,
  overtakingChecks,
  waitingChecks,
} from './faults';
import type { ContractCheck, TargetHarness } from './harness';
import { manyValueChecks, oneValueChecks, severalNameChecks } from './names';
import { pruningChecks } from './pruning';
import { type Checks, Scene } from './scene';
import { streamChecks } from './streams';
import { tokenChecks } from './tokens';

/**
 * The rules that every target keeps, as checks for any test runner. Run them one after another,
 * and allow each a minute.
 *
 * @example
 * for (const { title, run } of targetContract(harness)) it(title, run);
 */
export function targetContract<Input>(harness: TargetHarness<Input>): ContractCheck[] {
  const { holds, openWaits, writeLosingReply, callbacks, streaming, pruning } = harness;
  const checks: Checks<Input> = {
    ...tokenChecks(),
    ...(holds === 'one value' ? oneValueChecks() : manyValueChecks()),
    ...severalNameChecks(),
    ...(openWaits ? waitingChecks() : overtakingChecks()),
    ...frozenChecks(),
    ...(writeLosingReply && lostReplyChecks(writeLosingReply)),
    ...(callbacks && callbackChecks(callbacks)),
    ...(streaming && streamChecks(streaming)),
    ...(pruning && pruningChecks(pruning)),
  };
  return Object.entries(checks).map(([title, check]) => ({
    title,
    run: () => check(new Scene(harness)),
  }));
}
