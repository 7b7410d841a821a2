import { setTimeout as sleep } from 'node:timers/promises';
import { install } from '@sinonjs/fake-timers';
import { expect } from 'chai';
import type { ClientSession } from 'mongodb';
import { FencedError } from '../../../../lib/errors';
import { mongoTarget } from '../../../../lib/fencing/targets/mongodb';
import { EVICT_AFTER_MS } from '../../../../lib/fencing/targets/mongodb/waiting';
import { rejection, until } from '../../../support';
import type { Callback, Mongo } from './fixture';

const EXPIRED = { name: 'MongoExpiredSessionError' };

/** What becomes of a write's transaction, and of the session that its callback gets. */
export function guardsItsTransactions(mongo: Mongo): void {
  /** A write with the signal and the progress in the test's hands. */
  async function rawWrite(callback: Callback, call: object, db = mongo.db) {
    const plain = { signal: new AbortController().signal, progress() {} };
    const write = await mongoTarget(db).open({ names: ['job'], token: 5 }, plain);
    return write(callback, { ...plain, ...call });
  }

  describe('sends nothing outside the transaction', () => {
    it('after the write has settled', async () => {
      const writer = await mongo.open();
      const session = await writer.write((session) => session);
      expect(await rejection(mongo.put(session, 'late'))).to.include(EXPIRED);
      expect(await mongo.read()).to.equal(undefined);
    });

    for (const ending of ['returns', 'throws']) {
      it(`where a loop runs on after the callback ${ending}`, async () => {
        const db = mongo.connect({ maxPoolSize: 1, monitorCommands: true });
        const unfenced: unknown[] = [];
        db.client.on('commandStarted', ({ command }) => {
          if (command.update === 'items' && command.autocommit !== false) unfenced.push(command);
        });
        let loop: Promise<unknown> | undefined;
        const written = (await mongo.open(5, 'job', db)).write((session) => {
          loop = sleep(0).then(async () => {
            for (;;) await mongo.put(session, 'stray', 'item', db);
          });
          loop.catch(() => {});
          if (ending === 'throws') throw new Error('failed');
        });
        await written.catch(() => {});
        expect(await rejection(loop!)).to.include(EXPIRED);
        expect([unfenced, await mongo.read()]).to.eql([[], undefined]);
      });
    }

    it('after a loss, and frees the fence though the callback hangs', async () => {
      const loss = new AbortController();
      let kept: ClientSession | undefined;
      const written = rawWrite(
        async (session) => {
          await mongo.put(session, 'lost');
          kept = session;
          await new Promise(() => {});
        },
        { signal: loss.signal },
      );
      await until(() => kept);
      loss.abort(new Error('lost'));
      expect(await rejection(mongo.put(kept!, 'late'))).to.include(EXPIRED);
      expect(await rejection(written)).to.equal(loss.signal.reason);
      await (await mongo.open()).write((session) => mongo.put(session, 'next'));
      expect(await mongo.read()).to.equal('next');
    });

    for (const method of ['commitTransaction', 'abortTransaction', 'endSession'] as const) {
      it(`where the callback calls ${method}, and catches the error`, async () => {
        const write = await mongo.startWrite(await mongo.open(), 'before');
        const written = write.finish(async (session) => {
          await (async () => session[method]())().catch(() => {});
          await mongo.put(session, 'after');
        });
        expect(await rejection(written)).to.include({ code: 'WRITE_MISUSE' });
        expect(await mongo.read()).to.equal(undefined);
      });
    }

    it('after a raw abortTransaction command', async () => {
      const write = await mongo.startWrite(await mongo.open(), 'before');
      const written = write.finish(async (session) => {
        await mongo.db.admin().command({ abortTransaction: 1 }, { session });
        await mongo.put(session, 'after');
      });
      expect(await rejection(written)).to.include({ codeName: 'NoSuchTransaction' });
      expect(await mongo.read()).to.equal(undefined);
    });

    it('on a new connection, after a successor has ended the transaction', async () => {
      const proxy = await mongo.proxy();
      const db = mongo.connect({}, proxy.port);
      const write = await mongo.startWrite(await mongo.open(5, 'job', db), 'older', db);
      proxy.cut();
      await (await mongo.open(7)).write((session) => mongo.put(session, 'newer'));
      const error = await rejection(write.finish((session) => mongo.put(session, 'x', 'item', db)));
      expect(error).to.be.instanceOf(FencedError).and.include({ token: 5, highest: 7 });
      expect(await mongo.read()).to.equal('newer');
    });
  });

  it("resolves to the callback's result, and never calls that of a refused write", async () => {
    const writer = await mongo.open();
    expect(await writer.write(() => 42)).to.equal(42);
    await mongo.open(7);
    expect(await rejection(writer.write(() => expect.fail()))).to.be.instanceOf(FencedError);
  });

  it("passes on the driver's errors", async () => {
    const write = await mongo.startWrite(await mongo.open(), 'first');
    const twin = { _id: 'item', value: 'twin' };
    const written = write.finish((session) => mongo.items().insertOne(twin, { session }));
    expect(await rejection(written)).to.include({ name: 'MongoServerError', code: 11000 });
  });

  it('lets a slow write commit, while another writer with its token waits', async () => {
    const write = await mongo.startWrite(await mongo.open(), 'slow');
    const other = mongo.open().then((writer) => writer.write(() => mongo.read()));
    await sleep(3 * EVICT_AFTER_MS);
    await write.finish();
    expect(await other).to.equal('slow');
  });

  it('runs each callback once, where many writers share a token and few connections', async () => {
    const db = mongo.connect({ maxPoolSize: 2 });
    const counters = db.collection<{ _id: string; count: number }>('items');
    await counters.insertOne({ _id: 'counter', count: 0 });
    let calls = 0;
    const count = async (session: ClientSession) => {
      calls++;
      const { count } = (await counters.findOne({}, { session }))!;
      await counters.updateOne({}, { $set: { count: count + 1 } }, { session });
    };
    const writers = await Promise.all(Array.from({ length: 10 }, () => mongo.open(5, 'job', db)));
    await Promise.all(writers.flatMap((writer) => [writer.write(count), writer.write(count)]));
    expect([calls, (await counters.findOne())!.count]).to.eql([20, 20]);
  });

  it('lets a successor in beside a writer that never rests', async () => {
    const writer = await mongo.open();
    const busy = rejection(
      (async () => {
        for (;;) await writer.write((session) => mongo.put(session, 'old').then(() => sleep(100)));
      })(),
    );
    await until(() => mongo.read());
    await mongo.open(7);
    expect(await busy).to.be.instanceOf(FencedError);
  });

  it("ends a frozen holder's transaction, whatever the successor's client is set to", async () => {
    const options = { w: 0, readPreference: 'secondaryPreferred' } as const;
    const db = mongo.connect({ ...options, promoteValues: false });
    const write = await mongo.startWrite(await mongo.open(), 'frozen');
    const successor = await mongo.open(7, 'job', db);
    await successor.write((session) => mongo.put(session, 'newer', 'item', db));
    expect(await rejection(write.finish())).to.be.instanceOf(FencedError);
    expect(await mongo.read()).to.equal('newer');
  });

  it("spares the application's transaction on a session that an idle name last used", async () => {
    const db = mongo.connect();
    await (await mongo.open(5, 'a', db)).write(() => {});
    const session = db.client.startSession();
    expect((await mongo.fences().findOne({ _id: 'a' })).session).to.eql(session.id!.id);
    session.startTransaction();
    await mongo.put(session, 'innocent', 'other', db);
    const frozen = await mongo.startWrite(await mongo.open(5, 'b'), 'frozen');
    await mongo.open(7, ['a', 'b']);
    await session.commitTransaction();
    expect(await mongo.read('other')).to.equal('innocent');
    expect(await rejection(frozen.finish())).to.be.instanceOf(FencedError);
  });

  it('counts each operation as progress, and nothing else', async () => {
    let reports = 0;
    const counts = await rawWrite(
      async (session) => {
        const counts = [reports];
        counts.push(await mongo.put(session, 'value').then(() => reports));
        counts.push(await sleep(200).then(() => reports));
        counts.push(
          await mongo
            .items()
            .findOne({}, { session })
            .then(() => reports),
        );
        return counts;
      },
      { progress: () => reports++ },
    );
    expect(counts).to.eql([0, 1, 1, 2]);
  });

  it("names the server's limit on a transaction, where a write outlasts it", async () => {
    const write = await mongo.startWrite(await mongo.open(), 'long');
    await mongo.db
      .admin()
      .command({ killAllSessions: [] })
      .catch(() => {});
    const later = performance.now() + 60_000;
    const clock = install({ toFake: ['performance'] });
    clock.tick(later);
    const error = await rejection(write.finish()).finally(() => clock.uninstall());
    expect(error).to.include({ code: 'TARGET_TIMEOUT' });
    expect(error.message).to.include('transactionLifetimeLimitSeconds');
  });

  it('takes the round trips that the manual states', async () => {
    const db = mongo.connect({ monitorCommands: true });
    const sent: string[] = [];
    db.client.on('commandStarted', ({ commandName }) => sent.push(commandName));
    const writer = await mongo.open(5, 'job', db);
    expect(sent.splice(0)).to.eql(['hello', 'find', 'update', 'find', 'find']);
    await writer.write(() => {});
    expect(sent.splice(0)).to.eql(['update', 'update', 'commitTransaction']);
    await writer.write(() => {});
    expect(sent).to.eql(['update', 'commitTransaction']);
  });
}
