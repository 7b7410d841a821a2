import { type ClientSession, MongoClient } from 'mongodb';
import { FencedWriter } from '../../../lib';
import { mongoTarget } from '../../../lib/fencing/targets/mongodb';
import { startMongo } from '../../../spec/support/servers/mongodb';
import type { Cases } from '../case';

/** The unfenced write is the same operations in the driver's own `withTransaction`. */
export const cases: Cases = async function* () {
  const server = await startMongo();
  const client = new MongoClient(server.url, { w: 'majority' });
  try {
    const db = client.db('bench');
    const counters = db.collection('counters');
    await counters.insertOne({ n: 0 });
    const update = (options = {}) => counters.updateOne({}, { $inc: { n: 1 } }, options);
    const target = mongoTarget(db);
    const writer = await FencedWriter.open({ name: 'bench', token: 1 }, target);

    for (const operations of [1, 100]) {
      const work = async (session: ClientSession) => {
        for (let sent = 0; sent < operations; sent++) await update({ session });
      };
      yield {
        title: `a transaction of ${operations}`,
        unfenced: () => client.withSession((session) => session.withTransaction(work)),
        fenced: () => writer.write(work),
      };
    }

    let token = 0;
    yield {
      title: 'a takeover, beside one update',
      unfenced: update,
      fenced: () => FencedWriter.open({ name: 'taken', token: ++token }, target),
    };
  } finally {
    await client.close();
    await server.stop();
  }
};
