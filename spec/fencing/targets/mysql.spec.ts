import { expect } from 'chai';
import { createConnection, createPool } from 'mysql2';
import { FencedError } from '../../../lib/errors';
import { mysqlTarget } from '../../../lib/fencing/targets/mysql';
import { FencedWriter } from '../../../lib/fencing/writer';
import { rejection, until, useServer } from '../../support';
import { startMysql } from '../../support/servers/mysql';
import { BRIEF, openBehindProxy, publishedDdl, startWrite, useAccess } from './sql/access';
import { survivesFaults } from './sql/faults';
import { prunesFences } from './sql/prune';
import { viaMysql2 } from './sql/drivers';
import { survivesImplicitEnds } from './sql/implicit-ends';
import {
  behavesAsSqlTarget,
  guardsEachStatement,
  outlastsStalledTransfers,
  roundTrips,
} from './sql/shared';

const DDL =
  'CREATE TABLE IF NOT EXISTS `lock_fences` (name VARBINARY(1024) PRIMARY KEY, token BIGINT NOT NULL, format SMALLINT NOT NULL DEFAULT 1) ENGINE=InnoDB ROW_FORMAT=DYNAMIC';

describe('mysqlTarget on a pool', () => {
  const server = useServer(startMysql);
  const db = useAccess(server, viaMysql2);

  behavesAsSqlTarget(db);
  survivesFaults(db, 'mysql');
  prunesFences(db);
  guardsEachStatement(db, ['COMMIT', '# why\nbegin', 'CREATE TABLE t (n int)', 'TRUNCATE items']);
  outlastsStalledTransfers(db, '?');
  survivesImplicitEnds(db);

  it('adds one round trip to a transaction', async () => {
    expect(await roundTrips(db)).to.eql({ open: 4, write: 4, unfenced: 3 });
  });

  it('takes a query as an object, and guards its text too', async () => {
    const writer = await db.open();
    const query = (options: object) => writer.write((tx) => tx.query(options));
    expect((await query({ sql: 'SELECT ? AS n', values: [1] }))[0]).to.eql([{ n: 1 }]);
    expect((await rejection(query({ sql: 'COMMIT' }))).message).to.include('is not allowed');
  });

  it('stores a row of format 1 for each name, and reads one', async () => {
    await db.sql(DDL.replace('lock_fences', 'pinned'));
    await db.sql("INSERT INTO pinned VALUES (X'c3a9', 42, 1)");
    const open = (token: number) =>
      FencedWriter.open({ name: ['é', 'b'], token }, db.access.target({ table: 'app.pinned' }));
    expect(await rejection(open(41))).to.include({ highest: 42 });
    await open(43);
    expect(await db.sql('SELECT * FROM pinned ORDER BY name')).to.eql([
      { name: Buffer.from('b'), token: 43, format: 1 },
      { name: Buffer.from('é'), token: 43, format: 1 },
    ]);
  });

  it('gives a user who may not create tables the published DDL, and then works', async () => {
    const user = `${db.name}@'127.0.0.1'`;
    await db.sql(`CREATE DATABASE ${db.name}`);
    await db.sql(`CREATE USER ${user}`);
    await db.sql(`GRANT SELECT, INSERT, UPDATE ON ${db.name}.* TO ${user}`);
    const limited = db.connect({ user: db.name, database: db.name });
    expect((await rejection(db.open(5, {}, limited))).message).to.include(`run: ${DDL}`);
    expect(publishedDdl()).to.include(DDL);
    await db.connect({ database: db.name }).sql(DDL);
    expect(await (await db.open(5, {}, limited)).write(() => 'done')).to.equal('done');

    await db.sql(`GRANT DELETE ON ${db.name}.* TO ${user}`);
    const granted = db.connect({ user: db.name, database: db.name });
    const call = { signal: new AbortController().signal, progress() {} };
    expect(await granted.target().prune!(6, call)).to.equal(1);
    expect(await granted.sql('SELECT * FROM lock_fences')).to.eql([
      { name: Buffer.alloc(0), token: 6, format: 1 },
    ]);
  });

  it("goes on waiting for an older holder past the server's lock timeout", async () => {
    const { proxy, writer } = await openBehindProxy(db, { idleTimeoutMs: 3000 });
    const older = await startWrite(db, writer, 'late');
    // This user may not end the older holder's connection.
    await db.sql(`CREATE USER ${db.name}@'127.0.0.1'`);
    await db.sql(`GRANT ALL ON app.* TO ${db.name}@'127.0.0.1'`);
    await db.sql(`GRANT PROCESS ON *.* TO ${db.name}@'127.0.0.1'`);
    proxy.hold('up');
    await db.open(7, BRIEF, db.connect({ user: db.name }));
    proxy.release();
    expect(await rejection(older.finish())).to.be.instanceOf(FencedError);
  });

  it("ends no write of another lock's, or of its own token", async () => {
    const apart = await FencedWriter.open({ name: 'apart', token: 1 }, db.access.target());
    const bystander = await startWrite(db, apart, 'bystander');
    const older = await db.open(3);
    const stuck = rejection(older.write((tx) => tx.query('SELECT sleep(600)')));
    await until(async () =>
      (await db.sql('SHOW PROCESSLIST')).some(({ Info }) => /600/.test(Info)),
    );
    const writer = await db.open(5, BRIEF);
    await Promise.all([stuck, bystander.finish()]);

    const own = await startWrite(db, writer, 'own');
    const hold = { name: db.name, token: 5 };
    await rejection(FencedWriter.open(hold, db.access.target(BRIEF), { timeoutMs: 2500 }));
    await own.finish();
  });

  it('commits on a connection whose autocommit is off, and leaves it off', async () => {
    const manual = db.connect({}, 1);
    await manual.sql('SET autocommit = 0');
    await (await db.open(5, {}, manual)).write((tx) => db.put(tx, 'committed'));
    expect(await db.read()).to.equal('committed');
    expect(await manual.sql('SELECT @@autocommit AS auto')).to.eql([{ auto: 0 }]);
  });

  it('allows temporary tables', async () => {
    const writer = await db.open();
    await writer.write(async (tx) => {
      await tx.query('CREATE TEMPORARY TABLE scratch (n int)');
      await tx.query('DROP TEMPORARY TABLE scratch');
      await db.put(tx, 'value');
    });
    expect(await db.read()).to.equal('value');
  });

  for (const options of [
    { rowsAsArray: true },
    { nestTables: true },
    { supportBigNumbers: true, bigNumberStrings: true },
  ]) {
    it(`takes a callback pool with ${Object.keys(options).at(-1)}`, async () => {
      const pool = createPool({ ...server.config, ...options });
      try {
        const writer = await FencedWriter.open({ name: db.name, token: 5 }, mysqlTarget(pool));
        await writer.write((tx) =>
          tx.execute('INSERT INTO items VALUES (?, ?)', [db.name, "it's"]),
        );
        expect(await db.read()).to.equal("it's");
        await db.open(7);
        expect(await rejection(writer.write(() => {}))).to.include({ highest: 7 });
      } finally {
        await pool.promise().end();
      }
    });
  }

  it('refuses a single connection', async () => {
    const connection = createConnection(server.config);
    expect(() => mysqlTarget(connection as any)).to.throw(TypeError, 'single connection');
    await connection.promise().end();
  });
});
