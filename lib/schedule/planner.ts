import { NO_RECORD, type RecordChange } from '../locks/runs/run-records';
import { planDueTimes, type Plan, type Skip } from './catch-up';
import { TOLERANCE_MS } from './clock-vote';
import { DueTimes, isSameTiming, runIdOf } from './due-times';
import { nextAttemptAt } from './owed-run';
import type { ScheduleConfig } from './schedule-config';
import { storedStateOf, type ScheduleState } from './schedule-state';
import { corrected, type SharedTime } from './shared-clock';
import type { Version } from './stored-value';

/** What a replica is to do next. */
export type NextStep =
  | { readonly is: 'attempt'; readonly dueAt: number }
  | { readonly is: 'wait'; readonly until: number }
  | { readonly is: 'plan-again' };

/** A due time that no replica has taken up within this time was missed. */
const MISSED_AFTER_MS = 60_000;
/** A replica that has just started leaves the others this long to take up a due time. */
const HEAD_START_MS = 1000;
/** Long enough for any replica that has the stored timing to have looked at the state twice. */
const DISPUTE_MS = 90_000;

const PLAN_AGAIN = { is: 'plan-again' } as const;
/** A timing that was put in force by a clock that is behind would owe runs from before its start. */
const WAIT_FOR_CLOCK = { is: 'wait', until: Infinity } as const;

/**
 * Keeps a schedule's state for one call of `run`: which timing is in force, which due times are owed
 * and which are skipped. It needs no lock, since each change is a compare-and-set.
 */
export class Planner {
  /** On the monotonic clock. */
  readonly #startedAt: number;
  /** Whether its own timing has been in force. Until then, it replaces any other at once. */
  #hasApplied = false;
  #lastDisputeAt = -Infinity;
  #dueTimes: DueTimes;
  #lastRead: ScheduleState | undefined;

  constructor(
    private readonly config: ScheduleConfig,
    private readonly signal: AbortSignal,
  ) {
    this.#startedAt = config.context.queues.clock.now();
    this.#dueTimes = config.dueTimes;
  }

  /** Makes at most one change to the state. */
  async next(time: SharedTime): Promise<NextStep> {
    const { config, signal } = this;
    const stored = storedStateOf(config.context, config.name);
    const version = await stored.read({ signal });
    this.#lastRead = version.value ?? this.#lastRead;
    const step = await this.#decide(version, time);
    if ('is' in step) return step;
    const written = await stored.replace(version, step, { signal });
    if (written && isSameTiming(step, config.dueTimes.timing)) this.#hasApplied = true;
    return PLAN_AGAIN;
  }

  /** Resolves to the next step, or to the state that is to be stored first. */
  async #decide(
    { value }: Version<ScheduleState>,
    time: SharedTime,
  ): Promise<NextStep | ScheduleState> {
    const { timing } = this.config.dueTimes;
    const now = time.now();
    const clock = time.version;
    if (!value) return this.#replaceAbsent(time);
    const plannedThrough = corrected(value.plannedThrough, value.clock, clock);
    const state = { ...value, plannedThrough, clock };
    if (value.clock.id !== clock.id) {
      return { ...state, plannedThrough: Math.min(plannedThrough, now) };
    }
    if (!isSameTiming(this.#dueTimes.timing, state)) this.#dueTimes = new DueTimes(state);

    // During a deployment, replicas with the old timing follow the new one. They bring their own
    // back only where no replica that has the new one answers.
    if (isSameTiming(timing, state)) {
      this.#hasApplied = true;
      if (state.disputedAt !== undefined) return { ...state, disputedAt: undefined };
    } else if (!this.#hasApplied || Math.abs(now - (state.disputedAt ?? now)) >= DISPUTE_MS) {
      return time.mayBeBehind ? WAIT_FOR_CLOCK : await this.#changeTiming(state, time);
    } else if (
      state.disputedAt === undefined &&
      Math.abs(now - this.#lastDisputeAt) >= DISPUTE_MS
    ) {
      this.#lastDisputeAt = now;
      return { ...state, disputedAt: now };
    }

    const [dueAt] = state.owed;
    if (dueAt !== undefined) return await this.#followUp(state, dueAt, now);
    const nextDueAt = this.#dueTimes.after(plannedThrough);
    if (nextDueAt > now) return { is: 'wait', until: nextDueAt };
    const plan = this.#plan(state, time, this.config.catchUp);
    const othersUntil = plan.through + HEAD_START_MS;
    if (plan.owed.length === 0 && now < othersUntil) return { is: 'wait', until: othersUntil };
    return await this.#apply(state, plan);
  }

  /**
   * Where etcd has lost the state, the records of runs have gone with it. So a replica carries on from
   * what it read last, since starting from its own start would make its runs again.
   */
  #replaceAbsent(time: SharedTime): NextStep | ScheduleState {
    const clock = time.version;
    const last = this.#lastRead;
    if (last) {
      const plannedThrough = Math.min(last.plannedThrough, time.now() + TOLERANCE_MS);
      return { ...last, plannedThrough, clock };
    }
    if (time.mayBeBehind) return WAIT_FOR_CLOCK;
    return { ...this.config.dueTimes.timing, plannedThrough: this.#startOn(time), clock, owed: [] };
  }

  /** The old timing leaves one run at most, and the new one is owed nothing from before now. */
  async #changeTiming(state: ScheduleState, time: SharedTime): Promise<ScheduleState> {
    const { catchUp, dueTimes } = this.config;
    const now = time.now();
    const settled =
      this.#dueTimes.after(state.plannedThrough) > now
        ? state
        : await this.#apply(state, this.#plan(state, time, catchUp === 'all' ? 'latest' : catchUp));
    const plannedThrough = Math.max(settled.plannedThrough, now);
    return { ...settled, ...dueTimes.timing, plannedThrough, disputedAt: undefined };
  }

  /** Takes an owed run off the list where it is over. */
  async #followUp(
    state: ScheduleState,
    dueAt: number,
    now: number,
  ): Promise<NextStep | ScheduleState> {
    const { context, names } = this.config;
    const keys = context.runRecords.keysOf(names, runIdOf(dueAt));
    const status = await context.runRecords.read(keys, { signal: this.signal });
    const until = nextAttemptAt(this.config, status, now);
    if (until === undefined) return { ...state, owed: state.owed.slice(1) };
    return until > now ? { is: 'wait', until } : { is: 'attempt', dueAt };
  }

  #plan(state: ScheduleState, time: SharedTime, catchUp: ScheduleConfig['catchUp']): Plan {
    const now = time.now();
    const missedBefore = Math.max(now - MISSED_AFTER_MS, this.#startOn(time));
    return planDueTimes(this.#dueTimes, catchUp, { from: state.plannedThrough, now, missedBefore });
  }

  async #apply(state: ScheduleState, plan: Plan): Promise<ScheduleState> {
    for (const skip of plan.skipped) await this.#recordSkip(skip);
    const owed = [...new Set([...state.owed, ...plan.owed])];
    return { ...state, owed, plannedThrough: plan.through };
  }

  /** Another replica may have made the run owed meanwhile. Its attempt then replaces this record. */
  async #recordSkip({ dueAt, through }: Skip): Promise<void> {
    const { context, names, keepMs } = this.config;
    const { runRecords } = context;
    const skippedThrough = through === undefined ? undefined : runIdOf(through);
    // A replica that planned earlier may have recorded a shorter series from the same due time.
    const skip: RecordChange = (record) =>
      !record ||
      (record.state === 'skipped' && (record.skippedThrough ?? '') < (skippedThrough ?? ''))
        ? { state: 'skipped', attempts: 0, skippedThrough }
        : undefined;
    const keys = runRecords.keysOf(names, runIdOf(dueAt));
    const { status } = await runRecords.update(keys, NO_RECORD, skip, {
      keepMs,
      signal: this.signal,
    });
    // Where the first run of a series has been made, the series starts with the next.
    if (status.attempt?.state !== 'skipped' && through !== undefined && dueAt < through) {
      await this.#recordSkip({ dueAt: this.#dueTimes.after(dueAt), through });
    }
  }

  /** When this call of `run` started. */
  #startOn(time: SharedTime): number {
    return time.now() - Math.floor(this.config.context.queues.clock.now() - this.#startedAt);
  }
}
