import type { Scheduler } from './scheduler';

/** The library's eight promises, and what each form adds. */
export type Rule =
  | '1: tokens rise'
  | '2: grants follow the queue'
  | '3: no stale write'
  | '4: a holder is told first'
  | '5: a caller touches only its own entry'
  | '6: progress keeps a hold, and only progress'
  | '7: nothing is left behind'
  | '8: nothing hangs or crashes'
  | 'no reader beside a writer'
  | 'no more holders than permits'
  | 'no one waits for what is free'
  | 'no deadlock'
  | 'one leader for each token'
  | 'partitions are spread evenly'
  | 'a recorded run never runs again'
  | 'a due run is done once, failed or skipped'
  | 'a nested call joins its hold';

export interface Violation {
  readonly rule: Rule;
  readonly detail: string;
}

/** Keeps the first violation. It throws none, since the library would catch some of them. */
export class Referee {
  violation: Violation | undefined;
  /** How often each thing happened, which shows what the schedules reach. */
  readonly tally = new Map<string, number>();
  /** Call it as `log?.()`, so that a line costs nothing unless it is wanted. */
  readonly log: ((line: string) => void) | undefined;

  constructor(
    private readonly scheduler: Scheduler,
    print?: (line: string) => void,
  ) {
    this.log = print && ((line) => print(`${scheduler.now.toFixed(1).padStart(9)} ${line}`));
  }

  count(what: string): void {
    this.tally.set(what, (this.tally.get(what) ?? 0) + 1);
  }

  fail(rule: Rule, detail: string): void {
    this.log?.(`VIOLATED ${rule}: ${detail}`);
    this.violation ??= { rule, detail };
  }

  /**
   * Runs `check` once `due` has passed, unless the returned function is called first. `due` is asked
   * again then, since a fault can put it off.
   */
  at(due: () => number, check: () => void): () => void {
    const { scheduler } = this;
    const wait = () => scheduler.after(Math.max(due() - scheduler.now, 0) + 0.1, ring);
    const ring = (): void => void (due() < scheduler.now ? check() : (event = wait()));
    let event = wait();
    return () => void (event.run = undefined);
  }
}
