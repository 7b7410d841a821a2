import { expect } from 'chai';
import { DataTypes, type Sequelize, Transaction } from 'sequelize';
import { WriteMisuseError } from '../../../lib/fencing/errors';
import { sequelizeTarget } from '../../../lib/fencing/targets/sequelize';
import { FencedWriter } from '../../../lib/fencing/writer';
import { rejection } from '../../support';
import { keepsTheSqlContract } from './sql/adapter';
import { SEQUELIZE } from './sql/orms/sequelize';

for (const dialect of ['postgres', 'mysql', 'mariadb'] as const) {
  describe(`sequelizeTarget with the ${dialect} dialect`, () => {
    const engine = dialect === 'postgres' ? dialect : 'mysql';
    const extraRoundTrips = engine === 'postgres' ? 0 : 1;
    const db = keepsTheSqlContract({ engine, connect: SEQUELIZE[dialect], extraRoundTrips });
    const open = () =>
      FencedWriter.open({ name: db.name, token: 5 }, sequelizeTarget(db.access.orm));

    it('hands the callback a Transaction, whose afterCommit follows only a commit', async () => {
      const columns = {
        place: { type: DataTypes.STRING, primaryKey: true },
        value: DataTypes.TEXT,
      };
      const Item = (db.access.orm as Sequelize).define('item', columns, { timestamps: false });
      const writer = await open();
      const seen: unknown[] = [];
      const create = async (transaction: Transaction) => {
        expect(transaction).to.be.instanceOf(Transaction);
        transaction.afterCommit(async () => void seen.push(await db.read()));
        await Item.create({ place: db.name, value: 'created' }, { transaction });
      };
      const ended = writer.write((tx) => create(tx).then(() => rejection(db.sql('COMMIT', tx))));
      expect(await rejection(ended)).to.be.instanceOf(WriteMisuseError);
      await writer.write(create);
      expect(seen).to.eql(['created']);
    });

    it("keeps the instance's isolation level", async () => {
      db.access.orm.options.isolationLevel = Transaction.ISOLATION_LEVELS.REPEATABLE_READ;
      if (engine === 'mysql') db.access.orm.options.isolationLevel = 'READ COMMITTED';
      await db.put(undefined, 'first');
      const second = await (
        await open()
      ).write(async (tx) => {
        const read = () => db.sql(`SELECT value FROM items WHERE place = '${db.name}'`, tx);
        await read();
        await db.put(undefined, 'second');
        return (await read())[0].value;
      });
      // Each is the opposite of what the server's own default gives.
      expect(second).to.equal(engine === 'mysql' ? 'second' : 'first');
    });

    it('refuses what is not Sequelize', () => {
      expect(() => sequelizeTarget({} as any)).to.throw(TypeError, 'Sequelize instance');
    });
  });
}
