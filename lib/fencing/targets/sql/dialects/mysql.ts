import { createHash } from 'node:crypto';
import type { Run } from '../database';
import { kindOf } from '../errors';
import type { Settings } from '../settings';
import { columnsOf, type Dialect, type HasEnded, hexOf, MARK, RELEASE_MARK } from './dialect';
import { endingIn, isPlain } from './mysql-text';

/** MariaDB and MySQL name this variable differently, and each skips the other's comment. */
const readOnly = (scope: string) =>
  `/*M! @@${scope}tx_read_only */ /*!50720 @@${scope}transaction_read_only */`;

const bytes = (hex: string) => `X'${hex}'`;

/** The assignments that change the connection's variables, and those that put them back. */
function override(values: Record<string, number>): { set: string[]; restore: string[] } {
  const entries = Object.entries(values);
  const saved = (index: number) => `@fenced_write_${index}`;
  return {
    set: entries.map(([name, value], index) => `${saved(index)} = ${name}, ${name} = ${value}`),
    restore: entries.map(([name], index) => `${name} = ${saved(index)}, ${saved(index)} = NULL`),
  };
}

async function watch(sql: string, run: Run): Promise<HasEnded> {
  if (!isPlain(sql)) {
    await run([MARK]);
    return () => run([RELEASE_MARK]).then(() => false);
  }
  // The server accepts this only outside a transaction, and not every driver shows its status flags.
  const isOutside = () =>
    run(['SET TRANSACTION READ ONLY']).then(
      () => true,
      (error: unknown) => (kindOf(error) === 'in-transaction' ? false : Promise.reject(error)),
    );
  return async (failed) => failed && isOutside();
}

/**
 * DDL, a deadlock or a procedure can end a transaction, and the statements after it have no fence.
 * So a write turns autocommit off, which leaves them uncommitted, and makes every later transaction
 * read-only. Switching autocommit also begins and commits, which saves two round trips.
 */
export function mysqlDialect(settings: Settings): Dialect {
  const table = settings.table.map((part) => `\`${part}\``).join('.');
  const ddl = `CREATE TABLE IF NOT EXISTS ${table} (name VARBINARY(1024) PRIMARY KEY, token BIGINT NOT NULL, format SMALLINT NOT NULL DEFAULT 1) ENGINE=InnoDB ROW_FORMAT=DYNAMIC`;
  const seconds = Math.ceil(settings.idleTimeoutMs / 1000);
  const always = {
    '@@session.autocommit': 0,
    '@@session.wait_timeout': seconds,
    '@@session.net_read_timeout': seconds,
    '@@session.net_write_timeout': seconds,
  };
  const forWrites = override({ ...always, [readOnly('session.')]: 1 });
  const forOthers = override({ ...always, '@@session.innodb_lock_wait_timeout': seconds });

  /**
   * A write holds a user lock whose name ends in its connection's id, so that a successor can find
   * it without the PROCESS privilege. User locks are server-wide, and have names of 64 characters.
   */
  const userLock = (name: string, id: string) => {
    const [own, schema] = settings.table.toReversed();
    const hash = createHash('sha256').update(`${own}.${name}`).digest('hex').slice(0, 24);
    return `CONCAT('fence.${hash}.', CRC32(${schema ? `'${schema}'` : 'DATABASE()'}), '.', ${id})`;
  };
  const callForEach = (names: readonly string[], call: (lock: string) => string) =>
    names.map((name) => `@fenced_write = ${call(userLock(name, 'CONNECTION_ID()'))}`);

  // One look-up a name: for `IN`, the server may scan a small table and lock every name in it.
  const select = (name: string, locking = '') =>
    `(SELECT token, format, ${Number(name === '')} AS is_floor FROM ${table} ` +
    `WHERE name = ${bytes(hexOf(name))}${locking})`;
  const check = (names: readonly string[]) =>
    names.map((name) => select(name, ' LOCK IN SHARE MODE')).join(' UNION ALL ');
  const upsert = (names: readonly string[], token: number) =>
    `INSERT INTO ${table} (name, token) ` +
    `VALUES ${names.map((name) => `(${bytes(hexOf(name))}, ${token})`).join(', ')} ` +
    `ON DUPLICATE KEY UPDATE token = GREATEST(token, ${token})`;

  return {
    ddl,
    create: [ddl],
    boundaries({ managed, names = [], characteristics = [] }) {
      const { set, restore } = names.length > 0 ? forWrites : forOthers;
      // SET evaluates every value before it assigns any, so the first transaction stays writable.
      const writable = managed ? [] : [`${readOnly('')} = ${readOnly('session.')}`];
      const locks = callForEach(names, (lock) => `GET_LOCK(${lock}, 0)`);
      const unlocks = callForEach(names, (lock) => `RELEASE_LOCK(${lock})`);
      const undo = [...restore, ...unlocks, '@fenced_write = NULL'].join(', ');
      return {
        begin: [...characteristics, `SET ${[...locks, ...set, ...writable].join(', ')}`],
        // An ORM's own commit would leave no chance to undo anything, so it finds nothing to do.
        commit: [`SET @@session.autocommit = 1, ${undo}`],
        rollback: ['ROLLBACK', `SET ${undo}`],
      };
    },

    // The floor is read once the names are locked, so it covers any fence that pruning has removed.
    raise: ({ names, token }) => [upsert(names, token), `${check(names)} UNION ALL ${select('')}`],
    raisesAlone: false,
    async evictions({ names, token }, which, run) {
      // No user can see what others may do, so the server's own timeout always ends a silent write.
      if (which === 'silent') return [];
      const writing = names.map((name) => `IS_USED_LOCK(${userLock(name, 'id')}) = id`);
      const rows = `${table} WHERE name IN (${[...names, ''].map(hexOf).map(bytes).join(', ')})`;
      const blockers = await run([
        `SELECT id FROM information_schema.processlist WHERE (${writing.join(' OR ')}) ` +
          `AND (SELECT SUM(token < ${token} AND name <> '') AND MAX(token) <= ${token} FROM ${rows})`,
      ]);
      // Where that read has taken a snapshot, the raise must not see the floor through it.
      return [...blockers.map((row) => `KILL ${Number(columnsOf(row)[0])}`), 'ROLLBACK'];
    },
    check: ({ names }) => check(names),
    floor: select(''),

    ping: 'DO 0',
    endingIn,
    watch,

    raiseFloor: (token) => upsert([''], token),
    // For `IN`, MariaDB also locks the row after each name.
    remove: (names) =>
      `DELETE ${table} FROM (${names.map((hex) => `SELECT ${bytes(hex)} AS name`).join(' UNION ALL ')}) ` +
      `AS page STRAIGHT_JOIN ${table} FORCE INDEX (PRIMARY) ON ${table}.name = page.name`,
    table,
    nameInHex: 'HEX(name)',
    bytes,
  };
}
