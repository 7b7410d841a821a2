import { expect } from 'chai';
import { eq } from 'drizzle-orm';
import { pgTable, text } from 'drizzle-orm/pg-core';
import knex, { type Knex } from 'knex';
import { WriteUnknownError } from '../../../lib/errors';
import { type Orm, postgresTarget } from '../../../lib/fencing/targets/postgres';
import { FencedWriter } from '../../../lib/fencing/writer';
import { rejection, useServer } from '../../support';
import { startPostgres } from '../../support/servers/postgres';
import { useAccess } from './sql/access';
import { POSTGRES } from './sql/drivers';
import { behavesAsSqlTarget, roundTrips } from './sql/shared';

describe('postgresTarget on an ORM', () => {
  const server = useServer(startPostgres);

  describe('Knex', () => {
    const db = useAccess(server, POSTGRES.Knex);
    behavesAsSqlTarget(db);

    it('adds three round trips to a transaction', async () => {
      expect(await roundTrips(db)).to.eql({ open: 5, write: 6 });
    });

    it("hands the callback Knex's own builder, nested transactions included", async () => {
      const writer = await db.open();
      await writer.write(async (tx) => {
        await tx('items').insert({ place: db.name, value: 'built' });
        await rejection(tx.transaction((inner: any) => inner('items').insert({ place: db.name })));
      });
      expect(await db.read()).to.equal('built');
    });

    it('runs a callback once only, though the transaction function tries again', async () => {
      const orm = knex({ client: 'pg', connection: { ...server.config } });
      const target = postgresTarget<Knex.Transaction>({
        transaction: (work) => orm.transaction(work).catch(() => orm.transaction(work)),
        query: (tx, text) => tx.raw(text),
      });
      await db.open();
      const writer = await FencedWriter.open({ name: db.name, token: 5 }, target);
      const failure = new Error('The first run failed.');
      let runs = 0;
      const written = writer.write((tx) =>
        ++runs === 1 ? Promise.reject(failure) : db.put(tx, 'second run'),
      );
      const error = await rejection(written).finally(() => orm.destroy());
      expect(await db.read()).to.equal(undefined);
      expect(error).to.equal(failure);
    });

    it('reports no success where the transaction function hides a failure, or runs nothing', async () => {
      const orm = knex({ client: 'pg', connection: { ...server.config } });
      let transaction: Orm<Knex.Transaction>['transaction'] = (work) => orm.transaction(work);
      const target = postgresTarget<Knex.Transaction>({
        transaction: (work) => transaction(work),
        query: (tx, text) => tx.raw(text),
      });
      const writer = await FencedWriter.open({ name: db.name, token: 5 }, target);
      const failure = new Error('The callback failed.');
      transaction = (work) => orm.transaction(work).catch(() => {});
      const hidden = await rejection(writer.write(() => Promise.reject(failure)));
      await orm.destroy();
      expect(hidden).to.equal(failure);
      transaction = async () => {};
      expect(await rejection(writer.write(() => {}))).to.be.instanceOf(WriteUnknownError);
    });

    it('refuses tx.commit(), and commits nothing', async () => {
      const writer = await db.open();
      const written = writer.write((tx) => db.put(tx, 'early').then(() => tx.commit()));
      expect((await rejection(written)).message).to.include('tx.commit() is not allowed');
      expect(await db.read()).to.equal(undefined);
    });
  });

  describe('Drizzle', () => {
    const db = useAccess(server, POSTGRES.Drizzle);
    const items = pgTable('items', { place: text(), value: text() });
    behavesAsSqlTarget(db);

    it("hands the callback Drizzle's own builder, and its rollback()", async () => {
      const writer = await db.open();
      await writer.write((tx) => tx.insert(items).values({ place: db.name, value: 'built' }));
      const undone = writer.write(async (tx) => {
        await tx.delete(items).where(eq(items.place, db.name));
        tx.rollback();
      });
      expect((await rejection(undone)).message).to.equal('Rollback');
      expect(await db.read()).to.equal('built');
    });
  });
});
