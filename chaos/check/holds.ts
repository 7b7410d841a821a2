import { type Event, groupBy, type History, type Mode, only } from '../history';
import { PERMITS, TTL_MS } from '../plan';
import { type Violation, violationsOf } from './violation';

type Hold = Event<'hold'>;

const idOf = ({ worker, names, token }: Hold | Event<'loss'>) =>
  JSON.stringify([worker, names, token]);

/** For each hold of one name, those with a lower token that had not ended when it began. */
function* withThoseAhead(holds: Hold[]): Generator<[Hold, Hold[]]> {
  const queue = holds.toSorted((a, b) => a.token - b.token);
  // A hold that ended before every later one began is of no more interest.
  let earliest = Infinity;
  const steps = queue
    .toReversed()
    .map((hold) => ({ hold, horizon: (earliest = Math.min(earliest, hold.since)) }))
    .reverse();
  let open: Hold[] = [];
  for (const { hold, horizon } of steps) {
    open = open.filter(({ until }) => until > horizon);
    yield [hold, open.filter(({ until }) => until > hold.since)];
    open.push(hold);
  }
}

/** The rule that a hold breaks by beginning while these, ahead of it, go on. */
function ruleBroken(hold: Hold, ahead: Hold[]): string | undefined {
  if (hold.mode === 'semaphore') {
    return ahead.length >= PERMITS ? 'a semaphore has no more holders than permits' : undefined;
  }
  const rival = ahead.find(({ mode }) => mode === 'exclusive' || hold.mode === 'exclusive');
  if (!rival) return undefined;
  const modes: Mode[] = [rival.mode, hold.mode];
  if (modes.includes('shared')) return 'no reader holds beside a writer';
  return rival.since > hold.until ? 'tokens rise' : 'a lock has one holder at a time';
}

export function checkHolds(history: History): { violations: Violation[]; excused: Hold[] } {
  const removals = only(history, 'removal');
  const revoked = new Set(
    only(history, 'loss')
      .filter(({ reason }) => reason === 'revoked')
      .map(idOf),
  );
  /** A holder cannot know at once that its entry was removed by force, but must within a TTL. */
  const wasRemoved = (earlier: Hold, later: Hold) =>
    revoked.has(idOf(earlier)) &&
    removals.some(
      ({ worker = earlier.worker, since, at }) =>
        worker === earlier.worker && since < later.since && earlier.until < at + TTL_MS,
    );

  const violations: Violation[] = [];
  const excused = new Set<Hold>();
  const holds = only(history, 'hold');
  for (const name of new Set(holds.flatMap(({ names }) => names))) {
    const ofName = holds.filter(({ names }) => names.includes(name));
    const twins = [...groupBy(ofName, ({ token }) => token).values()].filter((same) => same[1]);
    violations.push(...violationsOf('no token is granted twice', twins));

    for (const [hold, ahead] of withThoseAhead(ofName)) {
      if (!ruleBroken(hold, ahead)) continue;
      const removed = ahead.filter((earlier) => wasRemoved(earlier, hold));
      const standing = ahead.filter((earlier) => !removed.includes(earlier));
      const rule = ruleBroken(hold, standing);
      if (rule) violations.push(...violationsOf(rule, [[...standing, hold]]));
      else for (const earlier of removed) excused.add(earlier);
    }
  }
  return { violations, excused: [...excused] };
}
