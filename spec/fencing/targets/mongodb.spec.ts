import { expect } from 'chai';
import { MongoClient } from 'mongodb';
import { FencedError } from '../../../lib/errors';
import { mongoTarget } from '../../../lib/fencing/targets/mongodb';
import { FencedWriter } from '../../../lib/fencing/writer';
import { orSkip, rejection } from '../../support';
import { keepsTheContract } from '../../support/contract';
import { startMongo } from '../../support/servers/mongodb';
import { type Callback, useMongo } from './mongodb/fixture';
import { guardsItsTransactions } from './mongodb/transactions';

describe('mongoTarget', () => {
  const mongo = useMongo();

  keepsTheContract<Callback>({
    holds: 'many values',
    openWaits: true,
    target: () => mongoTarget(mongo.db),
    input: (place, value) => (session) => mongo.put(session, value, place),
    read: mongo.read,
    pruning: { target: (collection) => mongoTarget(mongo.db, { collection }) },
    async writePaused({ place, value, open, pause }) {
      const writer = await open(mongoTarget(mongo.db));
      return writer.write((session) => mongo.put(session, value, place).then(pause));
    },
    async writeLosingReply({ place, value, open, pause }) {
      const proxy = await mongo.proxy();
      const db = mongo.connect({ monitorCommands: true }, proxy.port);
      const writer = await open(mongoTarget(db));
      await writer.write(async (session) => {
        await mongo.put(session, value, place, db);
        db.client.once('commandStarted', () => {
          proxy.swallow('down');
          void pause().then(() => proxy.heal());
        });
      });
    },
    callbacks: {
      throwing: (place, value, error) => (session) =>
        mongo.put(session, value, place).then(() => Promise.reject(error)),
      swallowing: (_id, value) => async (session) => {
        await mongo.put(session, value, _id);
        await rejection(mongo.items().insertOne({ _id, value }, { session }));
      },
    },
  });

  guardsItsTransactions(mongo);

  describe('its fences', () => {
    it('are in format 1, in the collection that is named', async () => {
      await mongo.db.collection<any>('mine').insertMany([
        { _id: 'job', format: 1, token: 7, generation: 'g', writes: 3 },
        { _id: 0, format: 1, token: 4, generation: 'f' },
      ]);
      const target = mongoTarget(mongo.db, { collection: 'mine' });
      const open = (name: string, token: number) => FencedWriter.open({ name, token }, target);
      expect(await rejection(open('job', 6))).to.include({ highest: 7 });
      expect(await rejection(open('new', 3))).to.include({ highest: 4 });
      await (await open('job', Number.MAX_SAFE_INTEGER)).write(() => {});
      const stored = await mongo.db.collection<any>('mine').findOne({ _id: 'job' });
      expect(stored).to.have.keys('_id', 'format', 'token', 'generation', 'session', 'writes');
      expect(stored).to.include({ format: 1, token: Number.MAX_SAFE_INTEGER, writes: 4 });
    });

    for (const damage of [{ format: 2 }, { token: null }, { generation: null }]) {
      it(`are refused, and left as they are, with ${JSON.stringify(damage)}`, async () => {
        const writer = await mongo.open();
        await mongo.fences().updateOne({ _id: 'job' }, { $set: damage });
        expect(await rejection(writer.write(() => {}))).to.include({ code: 'FENCE_DAMAGED' });
        expect(await rejection(mongo.open(7))).to.include({ code: 'FENCE_DAMAGED' });
        expect(await mongo.fences().findOne({ _id: 'job' })).to.include({ token: 5, ...damage });
      });
    }

    it('refuse a write once they are deleted', async () => {
      const writer = await mongo.open();
      await mongo.fences().deleteMany();
      expect((await rejection(writer.write(() => expect.fail()))).message).to.include('is gone');
    });

    it('are raised again by a write, where a restore has set them back', async () => {
      const writer = await mongo.open(7);
      await mongo.fences().updateOne({ _id: 'job' }, { $set: { token: 3 } });
      await writer.write(() => {});
      expect(await rejection(mongo.open(5))).to.be.instanceOf(FencedError);
    });
  });

  describe('prune', () => {
    const call = { signal: new AbortController().signal, progress() {} };
    const prune = (floor: number) => mongoTarget(mongo.db).prune!(floor, call);

    it('removes the fences below the floor, in pages and beside a live write', async () => {
      const old = Array.from({ length: 2500 }, (_, index) => {
        return { _id: `order-${index}`, format: 1, token: 1 + (index % 9), generation: 'g' };
      });
      await mongo.fences().insertMany(old);
      const write = await mongo.startWrite(await mongo.open(10), 'live');
      expect(await prune(10)).to.equal(2500);
      await write.finish();
      expect(await mongo.fences().distinct('_id')).to.eql([0, 'job']);
    });

    it('refuses an opening that it overtakes, and the writers that had that token', async () => {
      const older = await mongo.open(5);
      const proxy = await mongo.proxy();
      const db = mongo.connect({ monitorCommands: true }, proxy.port);
      const raising = new Promise<void>((resolve) => {
        db.client.on('commandStarted', ({ commandName }) => {
          if (commandName === 'update') resolve(proxy.hold('up'));
        });
      });
      const overtaken = rejection(mongo.open(5, 'job', db));
      await raising;
      await mongo.open(7);
      await prune(10);
      proxy.release();
      expect(await overtaken).to.be.instanceOf(FencedError);
      expect(await mongo.fences().findOne({ _id: 'job' })).to.include({ token: 5 });
      expect(await rejection(older.write(() => expect.fail()))).to.be.instanceOf(FencedError);
    });
  });

  it('refuses bad arguments, and says what to give', async () => {
    expect(() => mongoTarget(mongo.db.client as any)).to.throw(TypeError, "client.db('shop')");
    expect(() => mongoTarget(mongo.items() as any)).to.throw(TypeError, 'must be a Db');
    expect(() => mongoTarget(mongo.db, { table: 'a' } as any)).to.throw('table');
    expect(() => mongoTarget(mongo.db, { collection: 'a$b' })).to.throw(RangeError, '"a$b"');
    expect(await rejection((await mongo.open()).write({} as any))).to.be.instanceOf(TypeError);
  });

  it('refuses a standalone server, and says how to make it a replica set', async function () {
    const server = await orSkip(this, () => startMongo({ standalone: true }));
    const client = new MongoClient(server.url);
    const error = await rejection(mongo.open(5, 'job', client.db('test')));
    await client.close().finally(() => server.stop());
    expect(error).to.include({ code: 'TARGET_UNSUPPORTED' });
    expect(error.message).to.include('--replSet');
  });
});
