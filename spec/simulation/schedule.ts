import { Schedule, type CatchUp, type Hold, type ScheduledRun } from '../../lib';
import { onAbort } from '../../lib/abort';
import type { LockEmitter } from '../../lib/locks/events';
import { under } from '../../lib/queue/keys';
import { runIdOf } from '../../lib/schedule/due-times';
import type { ScheduleState } from '../../lib/schedule/schedule-state';
import { isForced } from './caller';
import type { Call } from './calls';
import { work } from './work';
import type { World } from './world';

const NAME = 'n';
const RULE = 'a due run is done once, failed or skipped';
const ATTEMPTS = 2;
const PERIOD_MS = 2000;
const STAY_MS = 7000;
/** After the last crashed process has woken and left. */
const OVER_MS = 3_000_000;
const STATE_KEY = `locks/%%/schedule/${NAME}`;
const successKey = (id: string) => `locks/%%/once/${NAME}/${id}`;
const attemptKey = (id: string) => `locks/%%/once-attempt/${NAME}/${id}`;

/** Holds each change in the schedule's keys against what the jobs have done. */
class Runs {
  readonly catchUp: CatchUp;
  /** For each run, the tokens of the attempts that have started and were not interrupted. */
  readonly counted = new Map<string, Set<number>>();
  readonly completed = new Set<string>();
  #startedAt: number | undefined;

  constructor(private readonly world: World) {
    const { cluster, scheduler } = world;
    this.catchUp = scheduler.pick(['latest', 'all', 'none']);
    cluster.database.watch({ ...under('locks/%%/'), puts: true }, ({ is, row }) => {
      if (is === 'delete') return;
      const id = row.key.split('/').at(-1)!;
      if (row.key === STATE_KEY) this.#checkState(JSON.parse(row.value));
      else if (row.key === successKey(id)) this.#checkSuccess(id, row);
      else if (row.key === attemptKey(id)) this.#checkAttempt(id, JSON.parse(row.value));
    });
    scheduler.after(OVER_MS, () => this.#retire());
  }

  read(key: string): any {
    const row = this.world.cluster.database.table.get(key);
    return row && JSON.parse(row.value);
  }

  #checkState({ plannedThrough, owed }: ScheduleState): void {
    this.#startedAt ??= plannedThrough;
    const first = (Math.floor(this.#startedAt / PERIOD_MS) + 1) * PERIOD_MS;
    let skippedThrough = '';
    for (let dueAt = first; dueAt <= plannedThrough; dueAt += PERIOD_MS) {
      const id = runIdOf(dueAt);
      const record = this.read(attemptKey(id));
      if (record?.skippedThrough > skippedThrough) skippedThrough = record.skippedThrough;
      const isOver = this.read(successKey(id)) || ['failed', 'skipped'].includes(record?.state);
      if (!(isOver || id <= skippedThrough || owed.includes(dueAt)))
        this.#fail(`${id} is forgotten`);
    }
    if (owed.some((dueAt) => dueAt < first)) this.#fail('a run from before the start is owed');
  }

  #checkSuccess(id: string, { value }: { value: string }): void {
    this.world.referee.count('scheduled run');
    const { token } = JSON.parse(value);
    if (!this.completed.has(`${id} ${token}`))
      this.#fail(`${id} is recorded, and was not completed`);
  }

  #checkAttempt(id: string, { state, attempts, token }: any): void {
    const tokens = this.counted.get(id) ?? new Set();
    this.counted.set(id, tokens);
    this.world.referee.count(`${state} record`);
    if (state === 'running') tokens.add(token);
    if (state === 'interrupted') tokens.delete(token);
    if (this.read(successKey(id))) this.#fail(`${id} is ${state} after its success`);
    if (state === 'skipped' && (this.catchUp === 'all' || tokens.size > 0))
      this.#fail(`${id} is skipped`);
    if (tokens.size > ATTEMPTS || (state === 'failed' && tokens.size < ATTEMPTS))
      this.#fail(`${id} is ${state} after ${tokens.size} attempts, and says ${attempts}`);
  }

  /** Deletes what an operator must, to retire a schedule. All else has to lapse by itself. */
  #retire(): void {
    const owed: number[] = this.read(STATE_KEY)?.owed ?? [];
    const records = owed.map((dueAt) => attemptKey(runIdOf(dueAt)));
    const keys = [STATE_KEY, 'locks/%%/schedule-clock/agreement', ...records];
    const success = keys.map((key) => ({ op: 'delete', key }) as const);
    this.world.cluster.database.txn({ when: [], success, failure: [] });
  }

  #fail(detail: string): void {
    this.world.referee.fail(RULE, detail);
  }
}

const runsOf = new WeakMap<World, Runs>();

/** One replica of a schedule that is due every two seconds. */
export async function runSchedule(call: Call): Promise<void> {
  const { world, process, plan } = call;
  const runs = runsOf.get(world) ?? new Runs(world);
  runsOf.set(world, runs);
  const schedule = new Schedule(process.client, NAME, {
    ...call.leaseOptions,
    cron: '*/2 * * * * *',
    catchUp: runs.catchUp,
    attempts: ATTEMPTS,
    backoffMs: 300,
  });
  schedule.on('runFailed', () => undefined).on('clockSkew', () => undefined);
  const caller = call.follow(schedule as unknown as LockEmitter, {
    names: [NAME],
    mode: 'exclusive',
  });

  async function job(hold: Hold, { id, save }: ScheduledRun): Promise<void> {
    const { entries } = caller.term!;
    const isOver = runs.read(successKey(id)) || runs.read(attemptKey(id))?.state === 'failed';
    if (isOver && !isForced(entries)) caller.fail(RULE, `makes ${id} again`);
    await work(caller, hold, plan.work);
    if (plan.work.steps > 1) await save(hold.token);
    runs.completed.add(`${id} ${hold.token}`);
  }

  const leave = new AbortController();
  const { signal } = call.options;
  const stopListening = signal && onAbort(signal, () => leave.abort(signal.reason));
  void process.sleep(STAY_MS).then(() => leave.abort());
  await schedule.run(job, { signal: leave.signal }).finally(stopListening);
}
