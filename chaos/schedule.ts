import { createHash } from 'node:crypto';
import type { Direction } from '../spec/support/proxy';
import { type Counter, COUNTER_NAMES, MEMBERS, TTL_MS, WORKERS } from './plan';

export const KINDS = [
  'pause holder',
  'freeze worker',
  'kill worker',
  'block event loop',
  'compute',
  'freeze member',
  'kill member',
  'move leader',
  'partition members',
  'slow members',
  'slow link',
  'cut traffic',
  'delay traffic',
  'withhold traffic',
  'swallow traffic',
  'compact',
  'revoke lease',
] as const;

/** Each kind uses the fields that apply to it. */
export interface Fault {
  kind: (typeof KINDS)[number];
  afterMs: number;
  durationMs: number;
  worker: number;
  member: number;
  counter: Counter;
  /** Whether the victim's traffic to every member is hit, or only that to one. */
  everyMember: boolean;
  direction: Direction;
  linger: boolean;
  /** The round trip of a slow link, or the length of a slice that blocks the event loop. */
  delayMs: number;
}

/** Faults that overlap, each with a worker and a member of its own. */
export type Round = Fault[];

const FAULTS_PER_ROUND = MEMBERS;

function seeded(seed: number) {
  let draws = 0;
  const draw = () => createHash('sha256').update(`${seed}:${draws++}`).digest().readUInt32BE();
  const below = (limit: number) => draw() % limit;
  const pick = <T>(items: readonly T[]) => items[below(items.length)] as T;
  const shuffle = <T>(items: readonly T[]) =>
    items
      .map((item) => ({ item, rank: draw() }))
      .sort((a, b) => a.rank - b.rank)
      .map(({ item }) => item);
  return { below, pick, shuffle };
}

/** Yields cycles of rounds without end. A cycle has every kind of fault, in a new order. */
export function* schedule(seed: number): Generator<Round[], never> {
  const { below, pick, shuffle } = seeded(seed);

  function roundOf(faults: (Pick<Fault, 'kind'> & Partial<Fault>)[]): Round {
    const [worker, member] = [below(WORKERS.length), below(MEMBERS)];
    return faults.map((fault, index) => ({
      afterMs: below(1000),
      durationMs: 500 + below(2 * TTL_MS - 500),
      worker: (worker + index) % WORKERS.length,
      member: (member + index) % MEMBERS,
      counter: pick(COUNTER_NAMES),
      everyMember: below(3) > 0,
      direction: pick(['up', 'down', 'both'] as const),
      linger: below(2) > 0,
      delayMs: pick([200, 500, 700, 2100, 2500]),
      ...fault,
    }));
  }

  function cycle(): Round[] {
    // A revocation comes alone, so that its victim can hear of it, as the checker demands.
    const rounds = [roundOf([{ kind: 'revoke lease' }])];
    const faults = shuffle(KINDS.filter((kind) => kind !== 'revoke lease')).map((kind) => ({
      kind,
    }));
    while (faults.length > 0) rounds.push(roundOf(faults.splice(0, FAULTS_PER_ROUND)));
    return shuffle(rounds);
  }

  // However short the run, both arms meet the fault that tells them apart.
  const opening = roundOf([
    { kind: 'pause holder', counter: 'unfenced file' },
    { kind: 'pause holder', counter: 'fenced file' },
  ]);
  yield [opening, ...cycle()];
  for (;;) yield cycle();
}
