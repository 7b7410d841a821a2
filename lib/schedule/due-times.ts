import type * as Croner from 'croner';
import { checkText } from '../arguments';
import { quote } from '../errors';

/** Late, so that a program without a schedule does not load it. */
// eslint-disable-next-line @typescript-eslint/no-require-imports -- a constructor cannot await `import()`
const loadCroner = () => require('croner') as typeof Croner;

/** When a schedule is due. */
export interface Timing {
  readonly cron: string;
  readonly timeZone: string;
}

/** The id of the run that is due at this time. */
export const runIdOf = (dueAt: number) => new Date(dueAt).toISOString();

export function isSameTiming(a: Timing, b: Timing): boolean {
  return a.cron === b.cron && a.timeZone === b.timeZone;
}

function checkTimeZone(timeZone: string): void {
  try {
    new Intl.DateTimeFormat('en-US', { timeZone });
  } catch {
    throw new RangeError(
      `timeZone must be an IANA name, such as "Europe/Berlin", not ${quote(timeZone)}.`,
    );
  }
}

function parse({ cron, timeZone }: Timing): Croner.Cron {
  const { Cron } = loadCroner();
  try {
    // croner would take it for a date, on which to run once.
    if (cron.includes(':')) throw new Error('it has a colon');
    const parsed = new Cron(cron, {
      timezone: timeZone,
      // Accepts `5/15`, as many other parsers do.
      sloppyRanges: true,
      // A list of hours, like a single hour, is then neither skipped nor doubled by daylight saving.
      fixedTimeRule: 'no-wildcard',
    });
    if (!parsed.nextRun(new Date(0))) throw new Error('no date matches it');
    return parsed;
  } catch (cause) {
    const problem = (cause as Error).message.replace(/^CronPattern: |\.$/g, '');
    throw new RangeError(
      `cron must be an expression such as "0 2 * * *", not ${quote(cron)}: ${problem}.`,
      { cause },
    );
  }
}

/** The times at which an expression is due, in milliseconds since 1970. It reads no clock. */
export class DueTimes {
  readonly timing: Timing;
  readonly #cron: Croner.Cron;

  constructor({ cron, timeZone }: Timing) {
    this.timing = {
      cron: checkText('cron', cron).trim(),
      timeZone: checkText('timeZone', timeZone),
    };
    checkTimeZone(timeZone);
    this.#cron = parse(this.timing);
  }

  /** The first due time after `time`, or `Infinity` where there is no more. */
  after(time: number): number {
    return this.#cron.nextRun(new Date(time))?.getTime() ?? Infinity;
  }

  /** The last `count` due times that are after `from` and not after `to`, oldest first. */
  lastBetween(from: number, to: number, count: number): number[] {
    const isSingle = this.after(Math.min(this.after(from), to)) > to;
    const earlier = isSingle ? undefined : this.#cron.previousRuns(count + 1, new Date(to))[count];
    const times: number[] = [];
    for (let time = Math.max(from, earlier?.getTime() ?? from); (time = this.after(time)) <= to;) {
      times.push(time);
    }
    return times.slice(-count);
  }
}
