import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { systemClock } from '../../../../lib/clock';
import { LockError } from '../../../../lib/errors';
import { TargetTimeoutError } from '../../../../lib/fencing/errors';
import type { Engine } from '../../../../lib/fencing/targets/sql/database';
import { FencedWriter } from '../../../../lib/fencing/writer';
import { rejection, until } from '../../../support';
import { type Access, BRIEF, type Db, openBehindProxy, startWrite } from './access';

const WAITING = {
  postgres: "SELECT 1 FROM pg_stat_activity WHERE wait_event_type = 'Lock'",
  mysql: "SELECT 1 FROM information_schema.processlist WHERE info LIKE 'INSERT%-taken%'",
};

const forever = () => new Promise<never>(() => {});

/** Runs `test` with the means to move the library's clock on. */
export async function skippingTime(test: (skip: (ms: number) => void) => Promise<void>) {
  const { now } = systemClock;
  let skippedMs = 0;
  systemClock.now = () => now() + skippedMs;
  await test((ms) => (skippedMs += ms)).finally(() => (systemClock.now = now));
}

/** A write's function, and the means to take its hold away. */
export async function openLosable(db: Db, access: Access = db.access, name = db.name) {
  await access.ready;
  const loss = new AbortController();
  const call = { signal: loss.signal, progress() {} };
  const write = await access.target().open({ names: [name], token: 5 }, call);
  return { loss, write: (callback: (tx: any) => unknown) => write(callback, call) };
}

/** What every adapter does about slow steps, lost holds and broken connections. */
export function survivesFaults(db: Db, engine: Engine): void {
  const insert = (tx: unknown, place: string) =>
    db.sql(`INSERT INTO items VALUES ('${place}', 'unfenced')`, tx);

  it('commits a write that pauses for longer than idleTimeoutMs', async () => {
    const writer = await db.open(5, { idleTimeoutMs: 2000 });
    await writer.write(async (tx) => {
      await db.put(tx, 'before');
      await sleep(2500);
      await db.put(tx, 'after');
    });
    expect(await db.read()).to.equal('after');
  });

  it('ends a pause of five minutes, and no shorter one, where the writer has no hold', () =>
    skippingTime(async (skip) => {
      const single = db.connect({}, 1);
      const writer = await db.open(5, { idleTimeoutMs: 2000 }, single);
      let isHung = false;
      const written = writer.write(async (tx) => {
        for (const value of ['first', 'second']) {
          skip(290_000);
          await sleep(600);
          // postgres.js gives a result to its caller before the target has seen it.
          await db.put(tx, value).then(() => sleep(1));
        }
        isHung = true;
        skip(300_000);
        await forever();
      });
      const error = await rejection(written);
      expect(error).to.be.instanceOf(TargetTimeoutError);
      expect([isHung, error.message.includes('no statement for 300000 ms')]).to.eql([true, true]);
      await single.sql(`INSERT INTO items VALUES ('${db.name}', 'plain')`);
    }));

  it('sends nothing down a connection that was made again for other callers', async () => {
    const { proxy, access, writer } = await openBehindProxy(db, {}, 1);
    let resume!: () => void;
    let late: Promise<unknown> | undefined;
    const written = rejection(
      writer.write(async (tx) => {
        await db.put(tx, 'before');
        await new Promise<void>((resolve) => (resume = resolve));
        await (late = insert(tx, `${db.name}-late`));
      }),
    );
    await until(() => resume);
    proxy.cut();
    // A pool that keeps the dead connection for the write has none to give meanwhile.
    const traffic = until(() => access.sql('SELECT 1'));
    await Promise.race([traffic, sleep(200)]);
    await db.open(7);
    resume();
    await Promise.all([written, traffic, rejection(until(() => late && [late]).then(() => late))]);
    expect([await db.read(), await db.read(`${db.name}-late`)]).to.eql([undefined, undefined]);
  });

  it('frees the pool of callbacks that hang past their loss, and refuses them later', async () => {
    const single = db.connect({}, 1);
    const kept: unknown[] = [];
    for (const round of [1, 2, 3]) {
      const { loss, write } = await openLosable(db, single);
      const ended = rejection(
        write((tx) =>
          db
            .put(tx, 'hung')
            .then(() => kept.push(tx))
            .then(forever),
        ),
      );
      await until(() => kept.length === round);
      loss.abort();
      expect(await ended).to.equal(loss.signal.reason);
    }
    await single.sql(`INSERT INTO items VALUES ('${db.name}-plain', 'plain')`);
    for (const tx of kept) await rejection(insert(tx, db.name));
    expect([await db.read(), await db.read(`${db.name}-plain`)]).to.eql([undefined, 'plain']);
  });

  it('ends a write at its signal, though the database has gone silent', async () => {
    const proxy = await db.proxy();
    const { loss, write } = await openLosable(db, db.connect({ port: proxy.port }));
    const ended = rejection(write((tx) => (proxy.hold(), db.put(tx, 'unheard'))));
    await until(() => proxy.heldBytes('up') > 0);
    loss.abort();
    expect(await ended).to.equal(loss.signal.reason);
    proxy.release();
    await db.open(7);
    expect(await db.read()).to.equal(undefined);
  });

  it("lets a successor in past a lost holder's long statement", async () => {
    // Unlike sleep(), a wait for a row goes on when its client has gone.
    const row = `${db.name}-taken`;
    const rival = await FencedWriter.open({ name: row, token: 1 }, db.access.target());
    const taken = await startWrite({ ...db, put: (tx) => insert(tx, row).then() }, rival, '');
    const { loss, write } = await openLosable(db);
    const ended = rejection(write((tx) => db.put(tx, 'late').then(() => insert(tx, row))));
    await until(async () => (await db.sql(WAITING[engine])).length);
    loss.abort();
    const successor = { name: db.name, token: 7 };
    await FencedWriter.open(successor, db.access.target(BRIEF), { timeoutMs: 30_000 });
    await Promise.all([ended, taken.finish()]);
    expect(await db.read()).to.equal(undefined);
  });

  it('sends no statement that was queued behind a raw ROLLBACK', async () => {
    const writer = await db.open();
    await rejection(
      writer.write((tx) => Promise.allSettled([db.sql('ROLLBACK', tx), insert(tx, db.name)])),
    );
    expect(await db.read()).to.equal(undefined);
  });

  it("passes on the ORM's own error", async () => {
    await db.put(undefined, 'first');
    const unfenced = await rejection(insert(undefined, db.name));
    let seen: unknown;
    const fenced = await rejection(
      (await db.open()).write((tx) =>
        insert(tx, db.name).catch((error) => Promise.reject((seen = error))),
      ),
    );
    expect(fenced).to.equal(seen).and.not.to.be.instanceOf(LockError);
    expect([fenced.constructor, fenced.code]).to.eql([unfenced.constructor, unfenced.code]);
  });

  it('gives a connection that a failed write held back to others, writable', async () => {
    const single = db.connect({}, 1);
    const stuck = await startWrite(db, await db.open(5, BRIEF, single), 'evicted');
    await db.open(7, BRIEF);
    await rejection(stuck.finish());
    await until(() => single.sql('SELECT 1'));
    await single.sql(`INSERT INTO items VALUES ('${db.name}', 'plain')`);
    expect(await db.read()).to.equal('plain');
  });
}
