import { expect } from 'chai';
import knex, { type Knex } from 'knex';
import { WriteMisuseError } from '../../../lib/fencing/errors';
import { knexTarget } from '../../../lib/fencing/targets/knex';
import { rejection } from '../../support';
import { ENGINES, keepsTheSqlContract } from './sql/adapter';
import { KNEX } from './sql/orms/knex';

for (const engine of ENGINES) {
  describe(`knexTarget on ${engine}`, () => {
    const extraRoundTrips = engine === 'postgres' ? 0 : 1;
    const db = keepsTheSqlContract({ engine, connect: KNEX[engine], extraRoundTrips });

    it("hands the callback Knex's builder, and refuses one that is run after the write", async () => {
      const writer = await db.open();
      const { late } = await writer.write(async (tx: Knex.Transaction) => {
        await db.access.orm('items').transacting(tx).insert({ place: db.name, value: 'built' });
        return { late: tx('items').where({ place: db.name }).update({ value: 'late' }) };
      });
      await rejection(late);
      expect(await db.read()).to.equal('built');
    });

    for (const end of ['commit', 'rollback'] as const) {
      it(`refuses tx.${end}(), and commits nothing`, async () => {
        const writer = await db.open();
        const written = writer.write((tx) => db.put(tx, 'early').then(() => tx[end]()));
        expect(await rejection(written)).to.be.instanceOf(WriteMisuseError);
        expect(await db.read()).to.equal(undefined);
      });
    }

    it('refuses a transaction, and another client', async () => {
      await db.access.transaction(async (tx) => {
        expect(() => knexTarget(tx)).to.throw(TypeError, 'not a transaction');
      });
      expect(() => knexTarget(knex({ client: 'mssql' }))).to.throw(TypeError, 'pg or mysql2');
      expect(() => knexTarget(undefined as any)).to.throw(TypeError, 'Knex instance');
    });
  });
}
