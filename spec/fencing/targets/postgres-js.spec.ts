import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import type { Sql, TransactionSql } from 'postgres';
import { WriteMisuseError } from '../../../lib/fencing/errors';
import { postgresTarget } from '../../../lib/fencing/targets/postgres';
import { FencedWriter } from '../../../lib/fencing/writer';
import { rejection, tempDir } from '../../support';
import { keepsTheSqlContract } from './sql/adapter';
import { viaPostgresJs } from './sql/orms/postgres-js';

for (const version of ['postgres.js 3', 'postgres.js 4'] as const) {
  describe(`postgresTarget on ${version}`, () => {
    const connect = viaPostgresJs(version);
    const db = keepsTheSqlContract({ engine: 'postgres', connect, extraRoundTrips: 1 });
    const open = () =>
      FencedWriter.open({ name: db.name, token: 5 }, postgresTarget(db.access.orm as Sql));

    it('takes templates, helpers and fragments, and refuses a query that is awaited late', async () => {
      const writer = await open();
      const { rows, late } = await writer.write(async (sql) => {
        await sql`INSERT INTO items ${sql({ place: db.name, value: '; COMMIT' })}`;
        await sql.notify('channel', 'payload');
        await sql.savepoint((inner) => [inner`SELECT 1`, inner`SELECT 2`]);
        return {
          rows: await sql`SELECT value FROM items ${sql`WHERE place = ${db.name}`}`.values(),
          late: sql`DELETE FROM items`,
        };
      });
      expect([...rows]).to.eql([['; COMMIT']]);
      expect(await rejection(late)).to.be.instanceOf(WriteMisuseError);
      expect(await db.read()).to.equal('; COMMIT');
    });

    it('awaits an array of queries, as sql.begin does', async () => {
      await (await open()).write((sql) => [sql`INSERT INTO items VALUES (${db.name}, 'listed')`]);
      expect(await db.read()).to.equal('listed');
    });

    it('finds the end of a transaction in a fragment, a savepoint, a file or a batch', async () => {
      const dir = tempDir();
      const file = join(dir.path, 'end.sql');
      writeFileSync(file, 'SELECT 1; COMMIT');
      const endings: ((sql: TransactionSql) => unknown)[] = [
        (sql) => sql`${sql.unsafe('COMMIT')}`,
        (sql) => sql.savepoint((inner) => inner`COMMIT`),
        (sql) => sql.file(file),
        (sql) => sql.prepare('mine'),
      ];
      if ('batch' in db.access.orm) {
        endings.push((sql) => sql.batch([sql`SELECT 1`, sql`COMMIT`]));
        endings.push((sql) => sql`${sql`;`.join([sql`SELECT 1`, sql`COMMIT`])}`.simple());
      }
      const writer = await open();
      for (const ending of endings) {
        const written = writer.write((sql) => db.put(sql, 'early').then(() => ending(sql)));
        expect(await rejection(written)).to.be.instanceOf(WriteMisuseError);
      }
      dir.remove();
      expect(await db.read()).to.equal(undefined);
    });

    it("does not take a savepoint's own system error for a closed connection", async () => {
      const failure = Object.assign(new Error('No such file.'), { errno: -2 });
      await (
        await open()
      ).write(async (sql) => {
        expect(await rejection(sql.savepoint(() => Promise.reject(failure)))).to.equal(failure);
        await db.put(sql, 'kept');
      });
      expect(await db.read()).to.equal('kept');
    });

    it('refuses a cursor', async () => {
      const written = (await open()).write(async (sql) => {
        for await (const rows of sql`SELECT 1`.cursor()) expect.fail(String(rows));
      });
      expect((await rejection(written)).message).to.include('cursor or stream');
    });
  });
}
