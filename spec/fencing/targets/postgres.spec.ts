import { expect } from 'chai';
import { Client, Pool } from 'pg';
import { FencedError } from '../../../lib/errors';
import { WriteMisuseError } from '../../../lib/fencing/errors';
import { postgresTarget } from '../../../lib/fencing/targets/postgres';
import { postgresDialect } from '../../../lib/fencing/targets/sql/dialects/postgres';
import { settingsOf } from '../../../lib/fencing/targets/sql/settings';
import { FencedWriter } from '../../../lib/fencing/writer';
import { rejection, until, useServer } from '../../support';
import { startPostgres } from '../../support/servers/postgres';
import { BRIEF, openBehindProxy, publishedDdl, startWrite, useAccess } from './sql/access';
import { survivesFaults } from './sql/faults';
import { prunesFences } from './sql/prune';
import { viaPg } from './sql/drivers';
import {
  behavesAsSqlTarget,
  guardsEachStatement,
  outlastsStalledTransfers,
  roundTrips,
} from './sql/shared';

const DDL =
  'CREATE TABLE IF NOT EXISTS "lock_fences" (name bytea PRIMARY KEY, token bigint NOT NULL, format smallint NOT NULL DEFAULT 1)';

describe('postgresTarget on a pool', () => {
  const server = useServer(startPostgres);
  const db = useAccess(server, viaPg);

  const untilWaiting = (count: number) =>
    until(async () => (await db.sql('SELECT FROM pg_locks WHERE NOT granted')).length >= count);

  /** An access as a new role with these settings. */
  async function newRole(...settings: string[]) {
    await db.sql(`CREATE ROLE ${db.name} LOGIN; GRANT ALL ON items TO ${db.name}`);
    for (const setting of settings) await db.sql(`ALTER ROLE ${db.name} SET ${setting}`);
    return db.connect({ user: db.name });
  }

  behavesAsSqlTarget(db);
  survivesFaults(db, 'postgres');
  prunesFences(db);
  guardsEachStatement(db, [
    'COMMIT',
    '/* why */ end',
    '-- why\n ROLLBACK',
    'abort',
    '/* a /* nested */ comment */ COMMIT',
    "PREPARE TRANSACTION 'mine'",
    "ROLLBACK TO SAVEPOINT a; SELECT ';', $$'$$, E'\\'' AS a$$; ROLLBACK; DELETE FROM items",
  ]);
  outlastsStalledTransfers(db, '$1');

  it('opens in one round trip, and adds none to a transaction', async () => {
    expect(await roundTrips(db)).to.eql({ open: 1, write: 3, unfenced: 3 });
  });

  it('stores a row of format 1 for each name, and reads one', async () => {
    await db.sql(DDL.replace('lock_fences', 'pinned'));
    await db.sql(`INSERT INTO pinned VALUES ('\\xc3a9', 42, 1)`);
    const open = (token: number) =>
      FencedWriter.open({ name: ['é', 'b'], token }, db.access.target({ table: 'public.pinned' }));
    expect(await rejection(open(41))).to.include({ highest: 42 });
    await open(43);
    expect(await db.sql('SELECT * FROM pinned ORDER BY name')).to.eql([
      { name: Buffer.from('b'), token: '43', format: 1 },
      { name: Buffer.from('é'), token: '43', format: 1 },
    ]);
  });

  it('gives a role that may not create tables the published DDL, and then works', async () => {
    const role = await newRole(`search_path = ${db.name}`);
    await db.sql(`CREATE SCHEMA ${db.name}; GRANT USAGE ON SCHEMA ${db.name} TO ${db.name}`);
    expect((await rejection(db.open(5, {}, role))).message).to.include(`run: ${DDL}`);
    expect(publishedDdl()).to.include(DDL);
    await db.sql(
      `BEGIN; SET LOCAL search_path = ${db.name}; ${DDL}; ` +
        `GRANT SELECT, INSERT, UPDATE ON lock_fences TO ${db.name}; COMMIT`,
    );
    expect(await (await db.open(5, {}, role)).write(() => 'done')).to.equal('done');

    await db.sql(`GRANT DELETE ON ${db.name}.lock_fences TO ${db.name}`);
    const call = { signal: new AbortController().signal, progress() {} };
    expect(await role.target().prune!(6, call)).to.equal(1);
    expect(await db.sql(`SELECT * FROM ${db.name}.lock_fences`)).to.eql([
      { name: Buffer.alloc(0), token: '6', format: 1 },
    ]);
  });

  it('waits for another opener that is creating the table', async () => {
    const rival = db.connect({}, 1);
    const { create } = postgresDialect(settingsOf('', { table: db.name, idleTimeoutMs: 60_000 }));
    await rival.sql(`BEGIN; ${create.join('; ')}`);
    const opening = db.open(5, { table: db.name });
    await Promise.all([opening, untilWaiting(1).then(() => rival.sql('COMMIT'))]);
  });

  it('keeps apart the tables that one name means under two search paths', async () => {
    const tenant = await newRole();
    await db.sql(`CREATE SCHEMA AUTHORIZATION ${db.name}; GRANT postgres TO ${db.name}`);
    await db.sql(DDL.replace('"lock_fences"', `${db.name}.lock_fences`));
    const other = await startWrite(db, await db.open(5), 'undisturbed');
    await db.open(7, {}, tenant);
    await other.finish();
  });

  it('does not wait for a write under way to open with its token, or to refuse a lower', async () => {
    const write = await startWrite(db, await db.open(5), 'undisturbed');
    await db.open(5);
    expect(await rejection(db.open(4))).to.be.instanceOf(FencedError);
    await write.finish();
  });

  it('starts no more writes of an older holder once a successor is waiting', async () => {
    const patient = { idleTimeoutMs: 60_000 };
    const [one, other] = [await db.open(5, patient), await db.open(5, patient)];
    const first = await startWrite(db, one, 'first');
    const opening = db.open(7, patient);
    await untilWaiting(1);
    const second = other.write(() => 'jumped the queue').catch((error) => error);
    await Promise.race([second, untilWaiting(2)]);
    await Promise.all([first.finish(), opening]);
    expect(await second).to.be.instanceOf(FencedError);
  });

  it("ends an older holder's long statement, and no other lock's", async () => {
    const apart = await FencedWriter.open(
      { name: 'apart', token: 1 },
      db.access.target({ idleTimeoutMs: 60_000 }),
    );
    const bystander = await startWrite(db, apart, 'bystander');
    const older = await db.open(5, { idleTimeoutMs: 1000 });
    const ended = rejection(older.write((tx) => tx.query('SELECT pg_sleep(600)')));
    await until(
      async () =>
        (await db.sql("SELECT FROM pg_stat_activity WHERE wait_event = 'PgSleep'")).length,
    );
    await db.open(7, { idleTimeoutMs: 1000 });
    expect(await ended).to.be.instanceOf(FencedError);
    await bystander.finish();
  });

  it('waits for an older holder whose session it may not end', async () => {
    const { proxy, writer } = await openBehindProxy(db, { idleTimeoutMs: 2000 });
    const older = await startWrite(db, writer, 'late');
    const role = await newRole();
    await db.sql(`GRANT ALL ON lock_fences TO ${db.name}`);
    proxy.hold('up');
    await db.open(7, BRIEF, role);
    proxy.release();
    expect(await rejection(older.finish())).to.be.instanceOf(FencedError);
  });

  for (const timeout of ['statement_timeout', 'query_timeout']) {
    it(`goes on waiting for an older holder past the pool's ${timeout}`, async () => {
      const older = await startWrite(db, await db.open(5), 'older');
      const opening = db.open(7, { idleTimeoutMs: 60_000 }, db.connect({ [timeout]: 300 }));
      const waits = new Set<string>();
      const waitedTwice = until(async () => {
        const rows = await db.sql('SELECT waitstart::text AS at FROM pg_locks WHERE NOT granted');
        for (const { at } of rows) if (at) waits.add(at);
        return waits.size >= 2;
      });
      await Promise.all([opening, waitedTwice.then(() => older.finish())]);
      expect(await db.read()).to.equal('older');
    });
  }

  it('refuses to commit a transaction that a swallowed error has aborted', async () => {
    const writer = await db.open();
    const written = writer.write((tx) => tx.query('SELECT 1 / 0').catch(() => {}));
    expect(await rejection(written)).to.include({ code: '25P02' });
  });

  it('passes on an error at the commit as it is', async () => {
    await db.sql('CREATE TABLE deferred (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)');
    const writer = await db.open();
    const written = writer.write((tx) => tx.query('INSERT INTO deferred VALUES (1), (1)'));
    expect(await rejection(written)).to.include({ code: '23505' });
  });

  it('takes a query as an object, and guards its text too', async () => {
    const writer = await db.open();
    const query = (config: object) => writer.write((tx) => tx.query(config));
    expect((await query({ text: 'SELECT $1::int AS n', values: [1] })).rows).to.eql([{ n: 1 }]);
    expect((await rejection(query({ text: 'COMMIT' }))).message).to.include('is not allowed');
    expect((await rejection(query({ text: 'SELECT 1', submit() {} }))).message).to.include(
      'cursor',
    );
  });

  it('leaves a comment or a string that is never closed to the server', async () => {
    const writer = await db.open();
    for (const sql of ['SELECT 1 /* ; COMMIT', 'SELECT $a$ ; COMMIT']) {
      expect(await rejection(writer.write((tx) => tx.query(sql)))).to.include({ code: '42601' });
    }
  });

  it('runs several statements that only mention the end of a transaction', async () => {
    const writer = await db.open();
    const statements = [
      `SELECT '; commit', 'it''s; end', E'a''\\'; abort', 1 AS "; rollback" -- ; commit`,
      'SELECT CASE WHEN true THEN 1 END /* /* ; */ ; commit */',
      'DO $body$ BEGIN PERFORM $$; end$$; END $body$',
      `CREATE FUNCTION ${db.name}() RETURNS int BEGIN ATOMIC SELECT 1; END`,
      "SELECT 'C:\\', '; commit'",
      'SAVEPOINT mine; ROLLBACK /* only */ TO mine',
      `INSERT INTO items VALUES ('${db.name}', 'all ran')`,
    ];
    await writer.write((tx) => tx.query(statements.join('\n;')));
    expect(await db.read()).to.equal('all ran');
  });

  for (const ending of ['COMMIT', 'ROLLBACK']) {
    it(`refuses a ${ending} that a backslash hides where strings do not conform`, async () => {
      const writer = await db.open();
      const written = writer.write(async (tx) => {
        await db.put(tx, 'before');
        await tx.query('SET LOCAL standard_conforming_strings = off');
        await tx.query(`SELECT '\\''; ${ending} -- '`).catch(() => {});
        await db.put(tx, 'after');
      });
      expect(await rejection(written)).to.be.instanceOf(WriteMisuseError);
      expect(await db.read()).to.equal(undefined);
    });
  }

  describe('where every transaction is serializable', () => {
    async function serializable() {
      await db.open(1);
      const role = await newRole('default_transaction_isolation = serializable');
      await db.sql(`GRANT ALL ON lock_fences TO ${db.name}`);
      return role;
    }

    it('tries again after a serialization failure in opening or checking', async () => {
      const role = await serializable();
      const writer = await db.open(5, {}, role);
      const rival = db.connect({}, 1);
      for (const step of [() => writer.write(() => {}), () => db.open(7, {}, role)]) {
        await rival.sql('BEGIN');
        await rival.sql(`UPDATE lock_fences SET token = token WHERE name = '${db.name}'`);
        await Promise.all([step(), untilWaiting(1).then(() => rival.sql('COMMIT'))]);
      }
    });

    it("passes on the callback's own, and does not run it twice", async () => {
      const writer = await db.open(5, {}, await serializable());
      await db.put(undefined, 'first');
      let runs = 0;
      const written = writer.write(async (tx) => {
        runs++;
        await db.put(undefined, 'rival');
        await db.put(tx, 'mine');
      });
      expect(await rejection(written)).to.include({ code: '40001' });
      expect(runs).to.equal(1);
    });
  });

  it('leaves no setting, lock or cursor on its connection', async () => {
    const single = db.connect({}, 1);
    const state = () =>
      single.sql(
        "SELECT pg_backend_pid(), current_setting('idle_in_transaction_session_timeout') AS idle, " +
          "current_setting('lock_timeout') AS wait, (SELECT count(*) FROM pg_cursors) AS cursors, " +
          "(SELECT count(*) FROM pg_locks WHERE locktype = 'advisory') AS locks",
      );
    const before = await state();
    await (await db.open(5, {}, single)).write(() => {});
    expect(await state()).to.eql(before);
  });

  it('refuses what is not a pool, a callback or a known option', async () => {
    const pool = new Pool(server.config);
    expect(() => postgresTarget(new Client(server.config) as any)).to.throw(
      TypeError,
      'single Client',
    );
    expect(() => postgresTarget(undefined as any)).to.throw(TypeError, 'pg Pool');
    expect(() => postgresTarget({ transaction() {} } as any)).to.throw(TypeError, 'query in');
    expect(() => postgresTarget(pool, { tabel: 'a' } as any)).to.throw(TypeError, 'tabel');
    expect(() => postgresTarget(pool, { table: 'a"; --' })).to.throw(RangeError, 'table');
    expect(() => postgresTarget(pool, { idleTimeoutMs: 0 })).to.throw(RangeError, 'idleTimeoutMs');
    const writer = await db.open();
    expect(await rejection(writer.write('SELECT 1' as any))).to.be.instanceOf(TypeError);
    const withCallback = writer.write((tx) => tx.query('SELECT 1', () => {}));
    expect((await rejection(withCallback)).message).to.include('takes no callback');
  });
});
