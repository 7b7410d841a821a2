import { checkNumber, checkOptions, checkText } from '../../../arguments';
import { DAY_MS } from '../../../clock';
import { quote } from '../../../errors';
import { USUAL_STALL_TIMEOUT_MS } from '../../../lease/progress-gate';

/** The options of every SQL target. */
export interface SqlTargetOptions {
  /** The table of fences, as `name` or `schema.name`. `lock_fences` unless given. */
  table?: string | undefined;
  /**
   * How long a frozen holder's write can hold up its successor, and how long the database keeps a
   * write that it hears nothing of. Pings fill the pauses of a callback. 5,000 unless given, and
   * then PostgreSQL keeps such a write for five minutes wherever any successor may end it.
   */
  idleTimeoutMs?: number | undefined;
}

/** The options of a SQL target, checked. */
export interface Settings {
  /** The table's name, after its schema's if one was given. Safe between identifier quotes. */
  readonly table: readonly string[];
  readonly idleTimeoutMs: number;
  /** The idle timeout of a write that any successor may end. */
  readonly evictableIdleTimeoutMs: number;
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
  const evictableIdleTimeoutMs = options.idleTimeoutMs ?? USUAL_STALL_TIMEOUT_MS;
  return { table: table.split('.'), idleTimeoutMs, evictableIdleTimeoutMs };
}
