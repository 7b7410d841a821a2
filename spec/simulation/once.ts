import { isForced } from './caller';
import type { Call } from './calls';
import { work } from './work';

const RULE = 'a recorded run never runs again';

export async function runOnce(call: Call): Promise<void> {
  const { world, plan, options } = call;
  const { lock, caller } = call.lock('exclusive');
  const key = `locks/%%/once/${plan.names.toSorted().join('/')}/run`;
  const record = () => world.cluster.database.table.get(key);
  let completed = false;
  const stopWatching = world.cluster.database.watch({ key, puts: true }, ({ is, row }) => {
    const { term } = caller;
    if (is === 'delete' || JSON.parse(row.value).token !== term?.token) return;
    if (!completed) caller.fail(RULE, 'recorded work that it did not complete');
    if (term!.entries.some(({ removed }) => removed))
      caller.fail(RULE, 'recorded without the lock');
  });
  // A record can be written long after its caller has given up.
  const later = () => world.referee.at(call.process.calm(1000), stopWatching);

  const job = async (hold: Parameters<typeof work>[1]) => {
    if (record() && !isForced(caller.term!.entries)) caller.fail(RULE, 'ran it again');
    await work(caller, hold, plan.work);
    completed = true;
  };
  const { ran } = await lock.runOnce('run', job, options).finally(later);
  world.referee.count(ran ? 'run' : 'skipped run');
  if (ran !== completed) caller.fail(RULE, `was told that ran is ${ran}`);
  if (!record()) caller.fail(RULE, 'finds no record');
}
