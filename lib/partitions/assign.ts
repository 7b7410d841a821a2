/** For each partition in order, the worker that should own it. A worker is known by its token. */
export type Assignment = readonly number[];

/**
 * Spreads `count` partitions over at least one worker, so that their shares differ by at most one
 * and as few partitions as possible change their owner from `previous`.
 */
export function assign(
  count: number,
  workers: readonly number[],
  previous: Assignment,
): Assignment {
  const owned = new Map(workers.map((worker): [number, number[]] => [worker, []]));
  for (const [partition, worker] of previous.entries()) owned.get(worker)?.push(partition);

  // The larger shares go to those who own the most already, since they then give up one fewer.
  const ranked = [...owned].sort(([a, ofA], [b, ofB]) => ofB.length - ofA.length || a - b);
  const owners = new Array<number | undefined>(count).fill(undefined);
  const vacancies: { worker: number; turn: number }[] = [];
  for (const [rank, [worker, partitions]] of ranked.entries()) {
    const share = Math.floor(count / ranked.length) + (rank < count % ranked.length ? 1 : 0);
    for (const partition of partitions.slice(0, share)) owners[partition] = worker;
    for (let turn = 0; turn < share - partitions.length; turn++) vacancies.push({ worker, turn });
  }

  // Workers take turns at the rest, so that a run of busy partitions does not go to one of them.
  const takers = vacancies.sort((a, b) => a.turn - b.turn).map(({ worker }) => worker);
  let next = 0;
  return owners.map((owner) => owner ?? (takers[next++] as number));
}
