import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { sql } from 'drizzle-orm';
import { WriteUnknownError } from '../../../lib/errors';
import { WriteMisuseError } from '../../../lib/fencing/errors';
import { mysqlTarget } from '../../../lib/fencing/targets/mysql';
import { type Orm, postgresTarget } from '../../../lib/fencing/targets/postgres';
import { FencedWriter } from '../../../lib/fencing/writer';
import { rejection, useServer } from '../../support';
import { startPostgres } from '../../support/servers/postgres';
import { type Connect, useAccess } from './sql/access';
import { ENGINES, keepsTheSqlContract } from './sql/adapter';
import { mysqlPool, pgPool, rowsOf } from './sql/drivers';
import { DRIZZLE, drizzleOnPostgresJs } from './sql/orms/drizzle';
import { KNEX } from './sql/orms/knex';
import { KYSELY } from './sql/orms/kysely';
import { viaPostgresJs } from './sql/orms/postgres-js';
import { SEQUELIZE } from './sql/orms/sequelize';
import { TYPEORM } from './sql/orms/typeorm';

const TARGETS = { postgres: postgresTarget, mysql: mysqlTarget };
type Engine = keyof typeof TARGETS;

const through =
  (engine: Engine, connect: Connect, query: Orm<any>['query']): Connect =>
  (config, size) => {
    const access = connect(config, size);
    const orm = { transaction: access.transaction, query };
    return { ...access, target: (options) => TARGETS[engine](orm, options) };
  };

/** An ORM that the library cannot know. It runs a late statement on whatever its connection does then. */
class SmallOrm {
  readonly #connection: any;

  constructor(connection: any) {
    this.#connection = connection;
  }

  async raw(text: string) {
    return rowsOf(await this.#connection.query(text));
  }

  /** Sends statements that no call on the transaction shows. */
  async script({ steps }: { steps: string[] }) {
    for (const step of steps) {
      await sleep(20);
      await this.#connection.query(step).catch(() => {});
    }
  }

  table(name: string) {
    return { clear: () => this.raw(`DELETE FROM ${name}`) };
  }

  async nest(work: (tx: SmallOrm) => Promise<unknown>) {
    await this.raw('SAVEPOINT nested');
    return work(new SmallOrm(this.#connection)).catch(async (error) => {
      await this.raw('ROLLBACK TO SAVEPOINT nested');
      throw error;
    });
  }
}

const viaSmallOrm =
  (engine: Engine): Connect =>
  (config, size) => {
    const pool: any = engine === 'mysql' ? mysqlPool(config, size) : pgPool(config, size);
    pool.on('connect', (client: any) => client.on('error', () => {})).on('error', () => {});
    async function transaction(work: (tx: SmallOrm) => Promise<unknown>) {
      const connection = await (engine === 'mysql' ? pool.getConnection() : pool.connect());
      try {
        await connection.query('BEGIN');
        await work(new SmallOrm(connection));
        await connection.query('COMMIT');
      } catch (error) {
        await connection.query('ROLLBACK');
        throw error;
      } finally {
        connection.release();
      }
    }
    const orm: Orm<SmallOrm> = { transaction, query: (tx, text) => tx.raw(text) };
    if (engine === 'postgres') orm.pool = pool;
    return {
      orm,
      target: (options) => TARGETS[engine](orm, options),
      sql: async (text, tx = new SmallOrm(pool)) => tx.raw(text),
      transaction,
      nested: (tx, work) => tx.nest(work),
      end: () => pool.end(),
    };
  };

for (const engine of ENGINES) {
  describe(`{ transaction, query } on ${engine}`, () => {
    describe('with Knex', () => {
      const connect = through(engine, KNEX[engine], (tx, text) => tx.raw(text));
      const extraRoundTrips = engine === 'postgres' ? 3 : 5;
      const db = keepsTheSqlContract({ engine, connect, extraRoundTrips });

      for (const end of ['commit', 'rollback']) {
        it(`refuses tx.${end}(), and commits nothing`, async () => {
          const writer = await db.open();
          const written = writer.write((tx) => db.put(tx, 'early').then(() => tx[end]()));
          expect(await rejection(written)).to.be.instanceOf(WriteMisuseError);
          expect(await db.read()).to.equal(undefined);
        });
      }
    });

    describe('with Drizzle', () => {
      const connect = through(engine, DRIZZLE[engine], (tx, text) => tx.execute(sql.raw(text)));
      keepsTheSqlContract({ engine, connect, extraRoundTrips: engine === 'postgres' ? 1 : 3 });
    });

    describe('with an unknown ORM', () => {
      const connect = viaSmallOrm(engine);
      const extraRoundTrips = engine === 'postgres' ? 2 : 5;
      const db = keepsTheSqlContract({ engine, connect, extraRoundTrips });
      const insert = () => `INSERT INTO items VALUES ('${db.name}', 'unfenced')`;

      it('writes nothing after a ROLLBACK that no call on tx shows', async () => {
        const writer = await db.open();
        const steps = [`ROLLBACK; ${insert()}`, 'ROLLBACK', insert()];
        await rejection(
          writer.write((tx: SmallOrm) => tx.script({ steps }).then(() => tx.raw(insert()))),
        );
        expect(await db.read()).to.equal(undefined);
      });

      it('writes nothing through a call that is under way as the callback throws', async () => {
        const writer = await db.open();
        let script!: Promise<void>;
        const failure = new Error('The callback failed.');
        const written = writer.write((tx: SmallOrm) => {
          script = tx.script({ steps: ['SELECT 1', insert()] });
          throw failure;
        });
        expect(await rejection(written)).to.equal(failure);
        await script;
        expect(await db.read()).to.equal(undefined);
      });

      if (engine === 'postgres') {
        it('lets no nested transaction that outlives its callback end outside the write', async () => {
          const single = db.connect({}, 1);
          const writer = await db.open(5, {}, single);
          let nested!: Promise<Error>;
          const written = writer.write(async (tx: SmallOrm) => {
            await new Promise((entered) => {
              const slow = () => sleep(200, entered(undefined)).then(() => expect.fail());
              nested = rejection(tx.nest(slow));
            });
            throw new Error('The callback failed.');
          });
          await rejection(written);
          // A ROLLBACK TO SAVEPOINT from the nested transaction would abort this one.
          await single.transaction((tx) => nested.then(() => db.put(tx, 'bystander')));
          expect(await db.read()).to.equal('bystander');
        });

        it('refuses the ORM without its own pool', async () => {
          for (const pool of [undefined, db.connect().orm.pool]) {
            const target = postgresTarget({ ...db.access.orm, pool });
            const error = await rejection(FencedWriter.open({ name: db.name, token: 5 }, target));
            expect(error).to.be.instanceOf(TypeError);
            expect(error.message).to.include('{ transaction, query, pool }');
          }
          expect(() => postgresTarget({ ...db.access.orm, pool: {} })).to.throw('a pg Pool');
        });
      }

      it('refuses a builder and a nested transaction that are used after the write', async () => {
        const writer = await db.open();
        const kept = await writer.write(async (tx: SmallOrm) => {
          await db.put(tx, 'kept');
          let inner!: SmallOrm;
          await tx.nest(async (given) => void (inner = given));
          return { items: tx.table('items'), inner };
        });
        expect(() => kept.items.clear()).to.throw(WriteMisuseError);
        expect(() => kept.inner.raw('DELETE FROM items')).to.throw(WriteMisuseError);
        expect(await db.read()).to.equal('kept');
      });
    });
  });
}

describe('{ transaction, query }', () => {
  const db = useAccess(useServer(startPostgres), KNEX.postgres);
  const open = (orm: Orm<any>) =>
    FencedWriter.open({ name: db.name, token: 5 }, postgresTarget(orm));
  const query: Orm<any>['query'] = (tx, text) => tx.raw(text);

  const refused: [connect: Connect, target: string][] = [
    [KYSELY.postgres, 'kyselyTarget(db)'],
    [TYPEORM.postgres, 'typeormTarget(dataSource)'],
    [SEQUELIZE.postgres, 'sequelizeTarget(sequelize)'],
    [viaPostgresJs('postgres.js 3'), 'postgresTarget(sql)'],
    [drizzleOnPostgresJs('postgres.js 3'), 'drizzleTarget(db)'],
  ];
  for (const [connect, target] of refused) {
    it(`names ${target} to an ORM whose statements it cannot see`, async () => {
      const access = connect(db.config);
      await access.ready;
      const opening = open({ ...access, query: (tx, text) => access.sql(text, tx) });
      const error = await rejection(opening).finally(() => access.end());
      expect(error).to.be.instanceOf(TypeError);
      expect(error.message).to.include(`Use ${target}`);
    });
  }

  it('refuses an unknown ORM whose statements go round tx', async () => {
    const transactions = new WeakMap<object, unknown>();
    const opening = open({
      transaction: (work) =>
        db.access.transaction((tx) => {
          const handle = { id: {} };
          transactions.set(handle.id, tx);
          return work(handle);
        }),
      query: (handle, text) => db.sql(text, transactions.get(handle.id)),
    });
    expect((await rejection(opening)).message).to.include('cannot see the statements');
  });

  it('runs a callback once only, though the transaction function tries again', async () => {
    const { transaction } = db.access;
    await db.open();
    const writer = await open({
      transaction: (work) => transaction(work).catch(() => transaction(work)),
      query,
    });
    const failure = new Error('The first run failed.');
    let runs = 0;
    const written = writer.write((tx) =>
      ++runs === 1 ? Promise.reject(failure) : db.put(tx, 'second run'),
    );
    expect(await rejection(written)).to.equal(failure);
    expect(await db.read()).to.equal(undefined);
  });

  it('reports no success where the transaction function hides a failure, or runs nothing', async () => {
    let transaction: Orm<any>['transaction'] = db.access.transaction;
    const writer = await open({ transaction: (work) => transaction(work), query });
    const failure = new Error('The callback failed.');
    transaction = (work) => db.access.transaction(work).catch(() => {});
    expect(await rejection(writer.write(() => Promise.reject(failure)))).to.equal(failure);
    transaction = async () => {};
    expect(await rejection(writer.write(() => {}))).to.be.instanceOf(WriteUnknownError);
  });
});
