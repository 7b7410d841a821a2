import { setTimeout as sleep } from 'node:timers/promises';
import { type Etcd, until } from '../../spec/support';
import { type Way, WAYS } from './holders';
import type { Library } from './library';

const HOLDS_PER_WAY = 3;
/** By then the frozen leader takes every lease that it knows for expired. */
const PAST_TTL_MS = 1500;
/** A woken leader looks for expired leases twice a second, until it learns that it is deposed. */
const WATCH_MS = 2000;

/** What became of one hold. */
export interface Outcome {
  way: Way;
  loss: string | undefined;
  /** Whether it was lost already, in the election, when the old leader woke. */
  early: boolean;
}

/** Freezes the leader past the TTL of some live holds, and wakes it. */
export async function wake(etcd: Etcd, library: Library, id: number, ttlMs: number) {
  for (const { client } of etcd.members) await until(() => client.get('any').exec());
  const starts = (Object.keys(WAYS) as Way[]).flatMap((way) =>
    Array.from({ length: HOLDS_PER_WAY }, async (_, index) => {
      // Each is on a member of its own, and at another point between two renewals.
      const hosts = [...etcd.hosts.slice(index), ...etcd.hosts.slice(0, index)];
      await sleep((Math.random() * ttlMs) / 3);
      const name = `${way}-${id}-${index}`;
      return { way, holder: await WAYS[way]({ library, hosts, name, ttlMs }) };
    }),
  );
  const holders = await Promise.all(starts);

  const leader = await etcd.leader();
  await leader.freeze();
  await sleep(ttlMs + PAST_TTL_MS);
  const lostEarly = holders.filter(({ holder }) => holder.loss);
  await leader.thaw();
  await sleep(WATCH_MS);

  await Promise.all(holders.map(({ holder }) => holder.finish()));
  return holders.map((each): Outcome => {
    return { way: each.way, loss: each.holder.loss, early: lostEarly.includes(each) };
  });
}
