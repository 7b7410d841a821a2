import { checkNumber, checkOptions, checkText } from '../../../arguments';
import { DAY_MS } from '../../../clock';
import { quote } from '../../../errors';

/** The options of every SQL target. */
export interface SqlTargetOptions {
  /** The table of fences, as `name` or `schema.name`. `lock_fences` unless given. */
  table?: string | undefined;
  /**
   * How long a frozen holder's write can hold up its successor. A running process keeps its write
   * alive with pings, however long its callback pauses. 5,000 unless given.
   */
  idleTimeoutMs?: number | undefined;
}

/** The options of a SQL target, checked. */
export interface Settings {
  /** The table's name, after its schema's if one was given. Safe between identifier quotes. */
  readonly table: readonly string[];
  readonly idleTimeoutMs: number;
}

const TABLE = /^[\w-]{1,63}(\.[\w-]{1,63})?$/;

export function settingsOf(what: string, options: SqlTargetOptions): Settings {
  checkOptions(what, options, ['table', 'idleTimeoutMs']);
  const { table = 'lock_fences', idleTimeoutMs = 5000 } = options;
  if (!TABLE.test(checkText('table', table))) {
    throw new RangeError(
      'table must be "name" or "schema.name", each of up to 63 ASCII letters, digits, "_" or "-", ' +
        `not ${quote(table)}.`,
    );
  }
  checkNumber('idleTimeoutMs', idleTimeoutMs, { min: 1000, max: DAY_MS, integer: true });
  return { table: table.split('.'), idleTimeoutMs };
}
