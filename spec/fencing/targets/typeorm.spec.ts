import { expect } from 'chai';
import { DataSource, type EntitySubscriberInterface } from 'typeorm';
import { WriteUnknownError } from '../../../lib/errors';
import { typeormTarget } from '../../../lib/fencing/targets/typeorm';
import { FencedWriter } from '../../../lib/fencing/writer';
import { rejection } from '../../support';
import { ENGINES, keepsTheSqlContract } from './sql/adapter';
import { Item, TYPEORM } from './sql/orms/typeorm';

for (const engine of ENGINES) {
  describe(`typeormTarget on ${engine}`, () => {
    const extraRoundTrips = engine === 'postgres' ? 0 : 1;
    const db = keepsTheSqlContract({ engine, connect: TYPEORM[engine], extraRoundTrips });
    const open = (subscriber: EntitySubscriberInterface = {}) => {
      const source: DataSource = db.access.orm;
      source.subscribers.push(subscriber);
      return FencedWriter.open({ name: db.name, token: 5 }, typeormTarget(source));
    };

    it('hands the callback an EntityManager, and refuses its repository later', async () => {
      const writer = await open();
      const { items } = await writer.write(async (manager) => {
        await manager.save(Item, { place: db.name, value: 'saved' });
        return { items: manager.getRepository(Item) };
      });
      await rejection(items.delete({ place: db.name }));
      await rejection(items.save({ place: db.name, value: 'late' }));
      expect(await db.read()).to.equal('saved');
    });

    it("runs subscribers' statements inside the transaction, and the last after its commit", async () => {
      const seen: unknown[] = [];
      const writer = await open({
        afterTransactionStart: ({ manager }) => db.put(manager, 'first', `${db.name}-start`),
        beforeTransactionCommit: ({ manager }) => db.put(manager, 'last'),
        afterTransactionCommit: async () => void seen.push(await db.read()),
      });
      await writer.write(async () => void seen.push(await db.read(`${db.name}-start`)));
      expect(seen).to.eql([undefined, 'last']);
      expect(await db.read(`${db.name}-start`)).to.equal('first');
    });

    it('lets a subscriber stop the commit, and does not call a committed write failed', async () => {
      const failure = new Error('The subscriber failed.');
      const subscriber: EntitySubscriberInterface = {
        beforeTransactionCommit: () => Promise.reject(failure),
        afterTransactionCommit: () => Promise.reject(failure),
      };
      const writer = await open(subscriber);
      expect(await rejection(writer.write((tx) => db.put(tx, 'stopped')))).to.equal(failure);
      expect(await db.read()).to.equal(undefined);

      delete subscriber.beforeTransactionCommit;
      const error = await rejection(writer.write((tx) => db.put(tx, 'committed')));
      expect(error).to.be.instanceOf(WriteUnknownError).and.to.include({ cause: failure });
      expect(await db.read()).to.equal('committed');
    });

    it('refuses what is not a connected DataSource', async () => {
      expect(() => typeormTarget(db.access.orm.manager)).to.throw(TypeError, 'DataSource');
      const target = typeormTarget(new DataSource(db.access.orm.options));
      const opening = FencedWriter.open({ name: db.name, token: 5 }, target);
      expect((await rejection(opening)).message).to.include('initialize()');
    });
  });
}
