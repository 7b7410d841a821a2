import { createHash } from 'node:crypto';
import type { Fence } from '../../../target';
import type { Run } from '../database';
import { wouldEndTransaction } from '../errors';
import type { Settings } from '../settings';
import { columnsOf, type Dialect, type HasEnded, hexOf } from './dialect';
import { endingIn } from './postgres-text';

const hashOf = (text: string) => createHash('sha256').update(text).digest().readBigUInt64BE() >> 1n;
const bytes = (hex: string) => `decode('${hex}', 'hex')`;
const listOf = (names: readonly string[]) => names.map(hexOf).map(bytes).join(', ');

/** Only a statement that says so ends a transaction. But a setting decides where its strings end. */
async function watch(sql: string, run: Run): Promise<HasEnded> {
  const hidden = sql.includes('\\') && endingIn(sql, 'off');
  if (hidden) {
    const [setting] = await run(["SELECT current_setting('standard_conforming_strings')"]);
    if (columnsOf(setting)[0] !== 'on') throw wouldEndTransaction(hidden.toUpperCase());
  }
  return () => Promise.resolve(false);
}

/**
 * Row locks keep the fence. But shared ones jump their queue, so overlapping writes would starve a
 * raise: each name also has an advisory lock, whose queue is fair, and whose holders can be listed.
 */
export function postgresDialect(settings: Settings): Dialect {
  const table = settings.table.map((part) => `"${part}"`).join('.');
  const ddl = `CREATE TABLE IF NOT EXISTS ${table} (name bytea PRIMARY KEY, token bigint NOT NULL, format smallint NOT NULL DEFAULT 1)`;
  const timeout = (setting: string, ms = settings.idleTimeoutMs) =>
    `set_config('${setting}', '${ms}', true)`;
  const boundIdling = (ms?: number) => timeout('idle_in_transaction_session_timeout', ms);

  // The table's own id tells apart the tables that one name means under different search paths.
  const keyOf = (name: string) => `${hashOf(name)} # '${table}'::regclass::oid::bigint`;
  const lock = (how: string, names: readonly string[]) =>
    names.map((name) => `${how}(${keyOf(name)})`).join(', ');
  const rowsOf = (names: readonly string[]) => `${table} WHERE name IN (${listOf(names)})`;
  const fencesOf = (names: readonly string[]) =>
    `SELECT token, format, 0 AS is_floor FROM ${rowsOf(names)}`;
  const floor = `SELECT token, format, 1 AS is_floor FROM ${table} WHERE name = ''`;
  const upsert = (rows: string) =>
    `INSERT INTO ${table} AS fence (name, token) ${rows} ` +
    'ON CONFLICT (name) DO UPDATE SET token = GREATEST(fence.token, EXCLUDED.token)';

  /** A token that is refused, or is the fence already, waits for no one and changes nothing. */
  const isNew = ({ names, token }: Fence) =>
    `(SELECT count(*) FILTER (WHERE token = ${token} AND name <> '') < ${names.length} ` +
    `AND coalesce(max(token), 0) <= ${token} FROM ${rowsOf([...names, ''])})`;

  /** By the rules of `pg_terminate_backend`. Only a superuser may end a superuser's connection. */
  const isEvictable =
    '(NOT EXISTS (SELECT FROM pg_roles WHERE NOT rolsuper AND (rolcanlogin OR rolname = current_user) ' +
    `AND has_any_column_privilege(oid, '${table}'::regclass, 'UPDATE') ` +
    "AND NOT (has_function_privilege(oid, 'pg_terminate_backend'::regproc, 'EXECUTE') " +
    'AND NOT (SELECT rolsuper FROM pg_roles WHERE rolname = session_user) ' +
    "AND (pg_has_role(oid, session_user, 'USAGE') OR pg_has_role(oid, 'pg_signal_backend', 'USAGE')))))::int";

  /** Listing the server's locks holds up every connection, so it is done only where a name is taken. */
  const isWaiting = (fence: Fence) =>
    `(SELECT CASE WHEN ${isNew(fence)} THEN NOT (` +
    `${fence.names.map((name) => `pg_try_advisory_xact_lock(${keyOf(name)})`).join(' AND ')}) END)`;
  const isSilent =
    "EXISTS (SELECT FROM pg_stat_get_activity(pg_locks.pid) WHERE state LIKE 'idle%' " +
    `AND state_change < clock_timestamp() - interval '${settings.idleTimeoutMs} ms')`;

  return {
    ddl,
    // Two of these at once can collide in the catalog, in spite of IF NOT EXISTS.
    create: [`SELECT concat(${boundIdling()}, pg_advisory_xact_lock(${hashOf(ddl)}))`, ddl],
    boundaries({ managed, names, characteristics = [] }) {
      // A write's check sets the timeout itself, which saves a round trip where nothing is batched.
      const begin = [...characteristics, ...(names ? [] : [`SELECT ${boundIdling()}`])];
      return managed
        ? { begin, commit: [], rollback: [] }
        : { begin: ['BEGIN', ...begin], commit: ['COMMIT'], rollback: ['ROLLBACK'] };
    },

    raise: (fence) => [
      `SELECT concat(${boundIdling()}, ${timeout('lock_timeout')}, ` +
        `${lock('pg_advisory_xact_lock', fence.names)}) WHERE ${isNew(fence)}`,
      upsert(`SELECT unnest(ARRAY[${listOf(fence.names)}]), ${fence.token} WHERE ${isNew(fence)}`),
      `SELECT *, ${isEvictable} AS is_evictable ` +
        `FROM (${fencesOf(fence.names)} UNION ALL ${floor}) AS fences`,
    ],
    raisesAlone: true,
    evictions: (fence, which) =>
      Promise.resolve([
        "SELECT pg_terminate_backend(pid) FROM pg_locks WHERE locktype = 'advisory' " +
          "AND mode = 'ShareLock' AND granted AND objsubid = 1 " +
          'AND database = (SELECT oid FROM pg_database WHERE datname = current_database()) ' +
          `AND (classid::bigint << 32 | objid::bigint) IN (${fence.names.map(keyOf).join(', ')}) ` +
          `AND ${which === 'all' ? isNew(fence) : `${isWaiting(fence)} AND ${isSilent}`}`,
      ]),
    // It reads the floor too: under REPEATABLE READ, a raise can have missed a floor that was new.
    check: ({ names }, evictable) =>
      `SELECT * FROM (${fencesOf(names)} AND (SELECT concat(` +
      `${boundIdling(evictable ? settings.evictableIdleTimeoutMs : undefined)}, ` +
      `${lock('pg_advisory_xact_lock_shared', names)})) IS NOT NULL FOR SHARE) AS fences ` +
      `UNION ALL ${floor}`,
    floor,

    ping: 'SELECT 1',
    endingIn,
    watch,

    raiseFloor: (token) => upsert(`VALUES ('', ${token})`),
    remove: (names) => `DELETE FROM ${table} WHERE name IN (${names.map(bytes).join(', ')})`,
    table,
    nameInHex: "encode(name, 'hex')",
    bytes,
  };
}
