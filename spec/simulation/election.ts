import { Election } from '../../lib';
import type { Call } from './calls';
import { PROMPT_MS } from './process';
import { work } from './work';

const NAME = 'e';
const RULE = 'one leader for each token';
const OBSERVE_MS = 9000;

export async function campaign(call: Call): Promise<void> {
  const { world, process, plan } = call;
  call.leaseOptions.stallTimeoutMs = plan.stallTimeoutMs ?? Infinity;
  const election = new Election(process.client, NAME, call.leaseOptions);
  const caller = call.follow(election, { names: [NAME], mode: 'exclusive' });
  let terms = 0;
  await election.run(async (hold) => {
    if (world.leaders.has(hold.token)) caller.fail(RULE, `leads with ${hold.token} again`);
    if ([...world.leaders.values()].includes(process)) caller.fail(RULE, 'overlaps a term');
    world.leaders.set(hold.token, process);
    world.referee.count(++terms > 1 ? 'further term' : 'term');
    try {
      // Work that always stalls would campaign for ever.
      if (terms <= 2) await work(caller, hold, plan.work);
    } finally {
      world.leaders.set(hold.token, undefined);
    }
  }, call.options);
}

/** An observer sees only true leaders, in order, and is soon up to date. */
export async function observe({ world, process }: Call): Promise<void> {
  const { referee, ledger } = world;
  const stop = new AbortController();
  let seen: number | undefined;
  let highest = 0;
  const front = () => ledger.entries.find(({ name }) => name === NAME)?.token ?? 0;
  const expectToSee = (token: number) =>
    referee.at(process.calm(PROMPT_MS), () => {
      if (stop.signal.aborted || front() !== token || seen === token || token === 0) return;
      referee.fail(RULE, `${process.name} has not seen the leader with ${token}`);
    });
  const span = { key: `locks/${NAME}/`, end: `locks/${NAME}0`, puts: true };
  const stopWatching = world.cluster.database.watch(span, () => expectToSee(front()));
  void process.sleep(OBSERVE_MS).then(() => stop.abort());
  try {
    for await (const leader of new Election(process.client, NAME).observe({
      signal: stop.signal,
    })) {
      seen = leader?.token ?? 0;
      if (!leader) continue;
      referee.count('observed leader');
      const entry = ledger.find(NAME, seen);
      if (seen <= highest || entry?.clearAt === undefined || entry.process.name !== leader.holder) {
        referee.fail(RULE, `${process.name} saw ${leader.holder} lead with ${seen}`);
      }
      highest = seen;
    }
  } finally {
    stop.abort();
    stopWatching();
  }
}
