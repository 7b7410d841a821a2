import { expect } from 'chai';
import { CamelCasePlugin, type Kysely } from 'kysely';
import { kyselyTarget } from '../../../lib/fencing/targets/kysely';
import { FencedWriter } from '../../../lib/fencing/writer';
import { rejection } from '../../support';
import { ENGINES, keepsTheSqlContract } from './sql/adapter';
import { KYSELY } from './sql/orms/kysely';

type Tables = { items: { place: string; value: string } };

for (const engine of ENGINES) {
  describe(`kyselyTarget on ${engine}`, () => {
    const db = keepsTheSqlContract({ engine, connect: KYSELY[engine], extraRoundTrips: 1 });

    it('hands the callback a Transaction with the plugins, and refuses a late builder', async () => {
      const kysely = (db.access.orm as Kysely<Tables>).withPlugin(new CamelCasePlugin());
      const writer = await FencedWriter.open({ name: db.name, token: 5 }, kyselyTarget(kysely));
      const { rows, late } = await writer.write(async (tx) => {
        expect(tx.isTransaction).to.equal(true);
        await tx.insertInto('items').values({ place: db.name, value: 'built' }).execute();
        expect(await tx.introspection.getTables()).not.to.eql([]);
        const mine = tx.selectFrom('items').where('place', '=', db.name);
        return {
          rows: await mine.select('value as stored_value').execute(),
          late: tx.withoutPlugins().deleteFrom('items'),
        };
      });
      expect(rows).to.eql([{ storedValue: 'built' }]);
      await rejection(late.execute());
      expect(await db.read()).to.equal('built');
    });

    it('refuses a stream, a transaction, and what is not Kysely', async () => {
      const streamed = (await db.open()).write((tx) =>
        tx.selectFrom('items').selectAll().stream().next(),
      );
      expect((await rejection(streamed)).message).to.include('cursor or stream');
      await db.access.transaction(async (tx) => {
        expect(() => kyselyTarget(tx)).to.throw(TypeError, 'not a transaction');
      });
      expect(() => kyselyTarget({} as any)).to.throw(TypeError, 'Kysely instance');
    });
  });
}
