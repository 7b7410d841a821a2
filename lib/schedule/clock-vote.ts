// How replicas agree on the time. Each clock is given as its offset from the cluster's stopwatch,
// which stays the same for as long as both run true. Nothing here does I/O or reads a clock.
import type { StopwatchTime } from '../locks/runs/cluster-stopwatch';

/** Clocks that differ by no more than this agree. */
export const TOLERANCE_MS = 15_000;
/** A replica renews its vote this often. */
export const RENEW_SECONDS = 60;
/** A vote counts for this long after its last renewal. */
const VOTE_SECONDS = 150;
/** Further replicas follow the result, and write nothing. */
const MAX_VOTES = 5;
/** A time that only one replica has confirmed is established after standing for this long. */
const ESTABLISHED_AFTER_SECONDS = 86_400;

/** What one replica's clock shows. Times in seconds are on the stopwatch. */
export interface Vote {
  readonly voter: string;
  readonly offsetMs: number;
  readonly firstSeconds: number;
  readonly lastSeconds: number;
  readonly epoch: string;
}

/** The time that the replicas under one prefix have agreed on. */
export interface Agreement {
  /** The agreed time is the stopwatch's plus this. */
  readonly offsetMs: number;
  /** In any other epoch the stopwatch may have lost time, so the agreed time may be behind. */
  readonly epoch: string;
  /** From then on, one replica whose clock is behind cannot set the time back. */
  readonly establishedSeconds: number;
  /** The sum of the changes that corrected a wrong time, as opposed to making up for lost time. */
  readonly correctionMs: number;
  readonly votes: readonly Vote[];
}

/** What a replica brings to the vote. */
export interface Ballot {
  readonly voter: string;
  readonly offsetMs: number;
  /** Whether the replica has itself seen the stopwatch lose time. */
  readonly sawLostTime: boolean;
}

export const agree = (a: number, b: number) => Math.abs(a - b) <= TOLERANCE_MS;

/** Whether two of the voters were running at once, and so are not one replica that was restarted. */
function hasTwoReplicas(votes: readonly Vote[]): boolean {
  const overlap = (a: Vote, b: Vote) =>
    a !== b && a.firstSeconds < b.lastSeconds && b.firstSeconds < a.lastSeconds;
  return votes.some((a) => votes.some((b) => overlap(a, b)));
}

/** The votes that count, with this replica's where it has a place among them. */
function votesWith(votes: readonly Vote[], ballot: Ballot, now: StopwatchTime): readonly Vote[] {
  const { voter, offsetMs } = ballot;
  const { seconds, epoch } = now;
  const live = votes.filter(({ lastSeconds }) => Math.abs(seconds - lastSeconds) <= VOTE_SECONDS);
  const own = live.find((vote) => vote.voter === voter);
  const isFresh =
    own?.epoch === epoch &&
    agree(own.offsetMs, offsetMs) &&
    seconds - own.lastSeconds < RENEW_SECONDS;
  if (isFresh || (!own && live.length >= MAX_VOTES)) return live;
  const firstSeconds = own?.firstSeconds ?? seconds;
  const others = live.filter((vote) => vote !== own);
  return [...others, { voter, offsetMs, firstSeconds, lastSeconds: seconds, epoch }];
}

/**
 * A run that is made early is used up, and one that is made late is not. So the earliest clock wins,
 * and it takes more to set the time forward than to set it back.
 */
function chooseOffset(
  offsetMs: number,
  votes: readonly Vote[],
  { established, mayBeBehind }: { established: boolean; mayBeBehind: boolean },
): number {
  const behind = votes.filter((vote) => vote.offsetMs < offsetMs - TOLERANCE_MS);
  const isMajority = hasTwoReplicas(behind) && behind.length * 2 > votes.length;
  if (behind.length > 0 && (!established || isMajority)) {
    return Math.max(...behind.map((vote) => vote.offsetMs));
  }
  const rest = votes.filter((vote) => !behind.includes(vote));
  if (rest.length === 0) return offsetMs;
  const earliest = Math.min(...rest.map((vote) => vote.offsetMs));
  return agree(earliest, offsetMs) || mayBeBehind || hasTwoReplicas(rest) ? earliest : offsetMs;
}

/** The agreement once this ballot is counted. */
export function castVote(
  last: Agreement | undefined,
  ballot: Ballot,
  now: StopwatchTime,
): Agreement {
  const votes = votesWith(last?.votes ?? [], ballot, now);
  const inADay = now.seconds + ESTABLISHED_AFTER_SECONDS;
  if (!last) {
    const { offsetMs } = ballot;
    return { offsetMs, epoch: now.epoch, establishedSeconds: inADay, correctionMs: 0, votes };
  }
  const established = now.seconds >= last.establishedSeconds;
  const mayBeBehind = ballot.sawLostTime || now.epoch !== last.epoch;
  const offsetMs = chooseOffset(last.offsetMs, votes, { established, mayBeBehind });
  const jumpMs = agree(offsetMs, last.offsetMs) ? 0 : offsetMs - last.offsetMs;
  const wasWrong = jumpMs < 0 || !(mayBeBehind || established);
  const confirmed = hasTwoReplicas(votes.filter((vote) => agree(vote.offsetMs, offsetMs)));
  const unconfirmedUntil = jumpMs === 0 ? last.establishedSeconds : inADay;
  return {
    offsetMs,
    epoch: votes.every(({ epoch }) => epoch === now.epoch) ? now.epoch : last.epoch,
    establishedSeconds: confirmed ? 0 : unconfirmedUntil,
    correctionMs: last.correctionMs + (wasWrong ? jumpMs : 0),
    votes,
  };
}
