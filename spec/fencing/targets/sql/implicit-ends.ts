import { inspect } from 'node:util';
import { expect } from 'chai';
import { createConnection } from 'mysql2/promise';
import { LockError, WriteUnknownError } from '../../../../lib/errors';
import { rejection } from '../../../support';
import type { Db } from './access';

/** MySQL can end a transaction unasked, and then runs each later statement on its own. */
export function survivesImplicitEnds(db: Db): void {
  /** Makes `tx` the victim of a deadlock, as the transaction that has changed less. */
  async function deadlock(tx: unknown, through = (statement: string) => statement): Promise<void> {
    const rival = await createConnection(db.config);
    const rows = Array.from({ length: 30 }, (_, index) => `('${db.name}-${index}', '')`);
    const insert = (index: number) => `INSERT INTO items VALUES ${rows[index]}`;
    await db.sql(insert(0), tx);
    await rival.query('BEGIN');
    await rival.query(`INSERT INTO items VALUES ${rows.slice(1).join()}`);
    const ended = rival
      .query(insert(0))
      .then(() => rival.query('ROLLBACK'))
      .finally(() => rival.end());
    await db.sql(through(insert(1)), tx).finally(() => ended);
  }

  /** Not through the ORM, which may prepare its statements, as a procedure's cannot be. */
  async function runApart(statement: string): Promise<void> {
    const connection = await createConnection(db.config);
    await connection.query(statement).finally(() => connection.end());
  }

  it('passes a deadlock on as it is', async () => {
    const error = await rejection((await db.open()).write((tx) => deadlock(tx)));
    expect(error).not.to.be.instanceOf(LockError);
    expect(inspect(error, { depth: 5 })).to.include('Deadlock found');
  });

  it('writes nothing after a deadlock that the callback caught', async () => {
    const writer = await db.open();
    const written = writer.write(async (tx) => {
      await deadlock(tx).catch(() => {});
      await db.sql(`INSERT INTO items VALUES ('${db.name}', 'unfenced')`, tx).catch(() => {});
    });
    await rejection(written);
    expect(await db.read()).to.equal(undefined);
  });

  it('writes nothing after a deadlock that a procedure caught', async () => {
    await runApart(
      `CREATE PROCEDURE ${db.name}() BEGIN DECLARE CONTINUE HANDLER FOR 1213 BEGIN END; ` +
        `INSERT INTO items VALUES ('${db.name}-1', ''); ` +
        `INSERT INTO items VALUES ('${db.name}', 'unfenced'); END`,
    );
    const writer = await db.open();
    await rejection(writer.write((tx) => deadlock(tx, () => `CALL ${db.name}()`)));
    expect(await db.read()).to.equal(undefined);
  });

  it('writes nothing after a procedure has committed', async () => {
    await runApart(`CREATE PROCEDURE ${db.name}() COMMIT`);
    const writer = await db.open();
    const written = writer.write(async (tx) => {
      await db.sql(`CALL ${db.name}()`, tx);
      await db.put(tx, 'unfenced').catch(() => {});
    });
    expect(await rejection(written)).to.be.instanceOf(WriteUnknownError);
    expect(await db.read()).to.equal(undefined);
  });

  it("puts the session's variables back after a commit and a rollback", async () => {
    const single = db.connect({}, 1);
    const state = async () => [
      await single.sql('SELECT connection_id()'),
      await single.sql("SHOW VARIABLES WHERE Variable_name RLIKE 'timeout|read_only|autocommit'"),
      await single.sql('SELECT RELEASE_ALL_LOCKS() AS locks'),
    ];
    await single.sql('SET wait_timeout = 1234');
    const before = await state();
    const writer = await db.open(5, {}, single);
    await writer.write((tx) => db.put(tx, 'value'));
    expect(await state()).to.eql(before);
    await rejection(writer.write(() => Promise.reject(new Error('no'))));
    expect(await state()).to.eql(before);
  });
}
