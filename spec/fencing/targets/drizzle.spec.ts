import { expect } from 'chai';
import { eq } from 'drizzle-orm';
import * as mysql from 'drizzle-orm/mysql-core';
import { drizzle } from 'drizzle-orm/node-postgres';
import * as pg from 'drizzle-orm/pg-core';
import { Client } from 'pg';
import { drizzleTarget } from '../../../lib/fencing/targets/drizzle';
import { FencedWriter } from '../../../lib/fencing/writer';
import { rejection } from '../../support';
import type { Db } from './sql/access';
import { keepsTheSqlContract } from './sql/adapter';
import { DRIZZLE, drizzleOnPostgresJs } from './sql/orms/drizzle';

const pgItems = pg.pgTable('items', { place: pg.text(), value: pg.text() });
const mysqlItems = mysql.mysqlTable('items', { place: mysql.text(), value: mysql.text() });

function runsDrizzle(db: Db, items: typeof pgItems | typeof mysqlItems): void {
  it("hands the callback Drizzle's builder and rollback(), and refuses a late builder", async () => {
    const writer = await db.open();
    const { late } = await writer.write(async (tx) => {
      await tx.insert(items).values({ place: db.name, value: 'built' });
      return { late: [tx.delete(items), tx.delete(items).prepare(db.name)] };
    });
    for (const builder of late) await rejection(builder.execute());
    const undone = writer.write(async (tx) => {
      await tx.delete(items).where(eq(items.place, db.name));
      tx.rollback();
    });
    expect((await rejection(undone)).message).to.equal('Rollback');
    expect(await db.read()).to.equal('built');
  });
}

describe('drizzleTarget on pg', () => {
  const db = keepsTheSqlContract({
    engine: 'postgres',
    connect: DRIZZLE.postgres,
    extraRoundTrips: 0,
  });
  runsDrizzle(db, pgItems);

  it('keeps the schema and the logger', async () => {
    const logged: string[] = [];
    const logger = { logQuery: (sql: string) => void logged.push(sql) };
    const orm = drizzle(db.access.orm.$client, { schema: { items: pgItems }, logger });
    await db.put(undefined, 'stored');
    const writer = await FencedWriter.open({ name: db.name, token: 5 }, drizzleTarget(orm));
    const item = await writer.write((tx) =>
      tx.query.items.findFirst({ where: eq(pgItems.place, db.name) }),
    );
    expect(item?.value).to.equal('stored');
    expect(logged.join()).to.include('from "items"');
  });

  it('refuses a single connection, a transaction, and what is not Drizzle', async () => {
    expect(() => drizzleTarget(drizzle(new Client(db.config)))).to.throw(TypeError, 'single');
    await db.access.transaction(async (tx) => {
      expect(() => drizzleTarget(tx)).to.throw(TypeError, 'transaction');
    });
    expect(() => drizzleTarget(undefined as any)).to.throw(TypeError, 'Drizzle database');
  });
});

describe('drizzleTarget on mysql2', () => {
  const db = keepsTheSqlContract({ engine: 'mysql', connect: DRIZZLE.mysql, extraRoundTrips: 1 });
  runsDrizzle(db, mysqlItems);
});

describe('drizzleTarget on postgres.js 3', () => {
  const connect = drizzleOnPostgresJs('postgres.js 3');
  runsDrizzle(keepsTheSqlContract({ engine: 'postgres', connect, extraRoundTrips: 1 }), pgItems);
});
