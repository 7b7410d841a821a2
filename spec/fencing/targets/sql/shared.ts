import { inspect } from 'node:util';
import { expect } from 'chai';
import { FencedError, WriteUnknownError } from '../../../../lib/errors';
import { TargetTimeoutError } from '../../../../lib/fencing/errors';
import { FencedWriter } from '../../../../lib/fencing/writer';
import { type Connection, rejection, until } from '../../../support';
import { keepsTheContract } from '../../../support/contract';
import { BRIEF, type Db, openBehindProxy, startWrite } from './access';

/** Our refusal, or that of an ORM which knows that its transaction has ended. */
const USED_TOO_LATE =
  /after its fenced write|already complete|already committed|can no longer use it|already closed/;

/** What holds for both databases, through a pool or an ORM. */
export function behavesAsSqlTarget(db: Db): void {
  keepsTheContract<(tx: any) => unknown>({
    holds: 'many values',
    openWaits: true,
    target: () => db.access.target(BRIEF),
    input: (place, value) => (tx) => db.put(tx, value, place),
    read: db.read,
    async writePaused({ place, value, open, pause }) {
      const writer = await open(db.access.target());
      return writer.write((tx) => db.put(tx, value, place).then(pause));
    },
    async writeLosingReply({ place, value, open, pause }) {
      const proxy = await db.proxy();
      const access = db.connect({ port: proxy.port });
      await access.ready;
      const writer = await open(access.target());
      let paused: Promise<void> | undefined;
      const loseReplyToCommit = (request: Buffer) => {
        // postgres.js has prepared its COMMIT, so that request starts with a Bind message.
        if (paused || !/commit|^B\0\0/i.test(request.toString())) return;
        proxy.swallow('down');
        paused = pause().then(() => proxy.heal());
      };
      await writer.write(async (tx) => {
        await db.put(tx, value, place);
        for (const { client } of proxy.connections) client.on('data', loseReplyToCommit);
      });
    },
    pruning: { target: (place) => db.access.target({ table: place }) },
    callbacks: {
      throwing: (place, value, error) => (tx) =>
        db.put(tx, value, place).then(() => Promise.reject(error)),
      swallowing: (place, value) => async (tx) => {
        await db.put(tx, value, place);
        await db.sql('SELECT no_such_column FROM items', tx).catch(() => {});
      },
    },
  });

  it("resolves to the callback's result, and never calls that of a refused write", async () => {
    const writer = await db.open();
    expect(await writer.write(() => 42)).to.equal(42);
    await db.open(7);
    expect(await rejection(writer.write(() => expect.fail()))).to.be.instanceOf(FencedError);
  });

  it('runs the writes of two writers with one token side by side', async () => {
    const [one, other] = [await db.open(), await db.open()];
    const first = await startWrite(db, one, 'first');
    await other.write(() => {});
    await first.finish();
    expect(await db.read()).to.equal('first');
  });

  it('lets a successor in among writes that always overlap', async () => {
    const writers = [await db.open(), await db.open(), await db.open()];
    const giveUpAt = performance.now() + 30_000;
    let inside = 0;
    const loops = writers.map(async (writer) => {
      while (performance.now() < giveUpAt) {
        await writer.write(async () => {
          const turn = ++inside;
          await until(() => inside > turn, { timeoutMs: 300, intervalMs: 2 }).catch(() => {});
        });
      }
    });
    const ends = Promise.all(loops.map(rejection));
    await until(() => inside > 5);
    await db.open(7, { idleTimeoutMs: 60_000 });
    for (const end of await ends) expect(end).to.be.instanceOf(FencedError);
  });

  it('tells a holder that was cut off and replaced that it is fenced', async () => {
    const frozen = await startWrite(db, await db.open(5, BRIEF), 'late');
    await db.open(7, BRIEF);
    expect(await rejection(frozen.finish())).to.include({ name: 'FencedError', highest: 7 });
    expect(await db.read()).to.equal(undefined);
  });

  it('names idleTimeoutMs to a holder that was frozen too long, and stays usable', async () => {
    const { proxy, writer } = await openBehindProxy(db, BRIEF);
    const frozen = await startWrite(db, writer, 'frozen');
    proxy.hold('up');
    await db.sql(`UPDATE lock_fences SET token = token WHERE name = '${db.name}'`);
    proxy.release();
    const error = await rejection(frozen.finish());
    expect(error).to.be.instanceOf(TargetTimeoutError);
    expect(error.message).to.include('idleTimeoutMs (1000)');
    await writer.write((tx) => db.put(tx, 'quick'));
    expect(await db.read()).to.equal('quick');
  });

  it('refuses a tx that is used after its write', async () => {
    const writer = await db.open();
    const { tx } = await writer.write((tx) => ({ tx }));
    expect(inspect(await rejection(db.put(tx, 'late')))).to.match(USED_TOO_LATE);
    expect(await db.read()).to.equal(undefined);
  });

  it('reports no success for a callback that ends the transaction itself', async () => {
    const writer = await db.open();
    for (const ending of ['COMMIT', 'ROLLBACK']) {
      const error = await rejection(
        writer.write(async (tx) => {
          await db.put(tx, ending);
          await db.sql(ending, tx).catch(() => {});
        }),
      );
      if (!(error instanceof WriteUnknownError)) expect(await db.read()).not.to.equal(ending);
    }
  });

  it('allows savepoints', async () => {
    const writer = await db.open();
    await writer.write(async (tx) => {
      await db.put(tx, 'kept');
      const fail = async (inner: unknown) => {
        await db.put(inner, 'undone');
        await db.sql('SELECT no_such_column FROM items', inner);
      };
      if (db.access.nested) return rejection(db.access.nested(tx, fail));
      await db.sql('SAVEPOINT mine', tx);
      await rejection(fail(tx));
      await db.sql('ROLLBACK TO SAVEPOINT mine', tx);
    });
    expect(await db.read()).to.equal('kept');
  });

  it('rolls back a write whose hold is lost inside the callback', async () => {
    const loss = new AbortController();
    const call = { signal: loss.signal, progress() {} };
    const write = await db.access.target().open({ names: [db.name], token: 5 }, call);
    const written = write((tx) => db.put(tx, 'lost').then(() => loss.abort()), call);
    expect(await rejection(written)).to.equal(loss.signal.reason);
    await db.open(7);
    expect(await db.read()).to.equal(undefined);
  });

  it('gives up opening at timeoutMs, and leaves the write under way alone', async () => {
    const older = await startWrite(db, await db.open(5, { idleTimeoutMs: 60_000 }), 'older');
    const hold = { name: db.name, token: 7 };
    const target = db.access.target({ idleTimeoutMs: 60_000 });
    const error = await rejection(FencedWriter.open(hold, target, { timeoutMs: 50 }));
    expect(error.name).to.equal('TimeoutError');
    await older.finish();
    expect(await db.read()).to.equal('older');
  });

  it('refuses a write whose fence is deleted, or in a later format', async () => {
    const writer = await db.open();
    const refusal = async () => (await rejection(writer.write(() => expect.fail()))).message;
    await db.sql(`UPDATE lock_fences SET format = 2 WHERE name = '${db.name}'`);
    expect(await refusal()).to.include('later release');
    await db.sql(`DELETE FROM lock_fences WHERE name = '${db.name}'`);
    expect(await refusal()).to.include('in table lock_fences is gone');
  });

  it('raises a fence again that a restore has taken back', async () => {
    const [older, newer] = [await db.open(5), await db.open(7)];
    await db.sql(`UPDATE lock_fences SET token = 5 WHERE name = '${db.name}'`);
    await newer.write((tx) => db.put(tx, 'newer'));
    expect(await rejection(older.write(() => {}))).to.be.instanceOf(FencedError);
  });

  it('creates its table for ten first openers at once', async () => {
    const table = `fences-of-${db.name}`;
    await Promise.all(Array.from({ length: 10 }, () => db.sql('SELECT 1')));
    await Promise.all(Array.from({ length: 10 }, () => db.open(5, { table })));
    expect(await rejection(db.open(4, { table }))).to.be.instanceOf(FencedError);
    await db.open(4);
  });

  it('needs one connection only, and gives it back after every outcome', async () => {
    const single = db.connect({}, 1);
    const writer = await db.open(5, { table: db.name }, single);
    await rejection(writer.write(() => Promise.reject(new Error('no'))));
    await db.open(7, { table: db.name }, single);
    await rejection(writer.write(() => {}));
    await single.sql(`INSERT INTO items VALUES ('${db.name}', 'plain')`);
    expect(await db.read()).to.equal('plain');
  });
}

/** What follows from each statement's passing through the target. */
export function guardsEachStatement(db: Db, endings: string[]): void {
  for (const ending of endings) {
    it(`refuses ${JSON.stringify(ending)} unsent, and commits nothing`, async () => {
      const writer = await db.open();
      const written = writer.write(async (tx) => {
        await db.put(tx, 'before');
        await db.sql(ending, tx).catch(() => {});
        await db.put(tx, 'after').catch(() => {});
      });
      expect((await rejection(written)).message).to.include('is not allowed in a fenced write');
      expect(await db.read()).to.equal(undefined);
    });
  }

  it('reports progress for each statement, and rolls back at once on a loss', async () => {
    const loss = new AbortController();
    let steps = 0;
    let stuck = false;
    const call = { signal: loss.signal, progress: () => void steps++ };
    const target = db.access.target({ idleTimeoutMs: 600_000 });
    const write = await target.open({ names: [db.name], token: 5 }, call);
    const ended = rejection(
      write(async (tx) => {
        steps = 0;
        await db.put(tx, 'stuck');
        stuck = true;
        await new Promise(() => {});
      }, call),
    );
    await until(() => stuck && steps === 2);
    loss.abort();
    expect(await ended).to.equal(loss.signal.reason);
    await db.open(7, { idleTimeoutMs: 600_000 });
    expect(await db.read()).to.equal(undefined);
  });
}

/** A holder is not idle while it is half way through sending a statement, or reading a result. */
export function outlastsStalledTransfers(db: Db, mark: string): void {
  async function overtake(stall: (tx: any, link: Connection) => Promise<unknown>): Promise<void> {
    const proxy = await db.proxy();
    const writer = await db.open(5, BRIEF, db.connect({ port: proxy.port }));
    let stalled = false;
    const ended = rejection(
      writer.write(async (tx) => {
        await db.put(tx, 'late');
        stalled = true;
        await stall(tx, proxy.connections.at(-1)!);
      }),
    );
    await until(() => stalled);
    await db.open(7, BRIEF);
    proxy.heal();
    expect(await ended).to.include({ name: 'FencedError', highest: 7 });
    expect(await db.read()).to.equal(undefined);
  }

  it('lets a successor in past a holder that froze while sending a large value', () =>
    overtake((tx, link) => {
      link.client.once('data', () => link.hold());
      return tx.query(`SELECT length(${mark})`, ['x'.repeat(2 ** 20)]);
    }));

  it('lets a successor in past a holder that froze with a long result unread', () =>
    overtake((tx, link) => {
      link.server.pause();
      return tx.query(Array(32).fill("SELECT repeat('x', 1000000)").join(' UNION ALL '));
    }));
}

/** How many times the client waits for the server: in `open`, and around one statement. */
export async function roundTrips(db: Db) {
  await db.open(3);
  const { proxy, access } = await openBehindProxy(db, {}, 1);
  let count = 0;
  let answered = true;
  for (const { client, server } of proxy.connections) {
    server.on('data', () => (answered = true));
    client.on('data', (request) => {
      // MySQL does not answer the closing of a prepared statement, which is nine bytes.
      if (!answered || (request.length === 9 && request[4] === 0x19)) return;
      answered = false;
      count++;
    });
  }
  const during = async (step: () => Promise<unknown>) => {
    count = 0;
    await step();
    return count;
  };
  const select = (tx: unknown) => db.sql('SELECT 1', tx);
  let writer!: Awaited<ReturnType<Db['open']>>;
  return {
    open: await during(async () => (writer = await db.open(7, {}, access))),
    write: await during(() => writer.write(select)),
    unfenced: await during(() => access.transaction(select)),
  };
}
