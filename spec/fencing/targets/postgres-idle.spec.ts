import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { FencedError } from '../../../lib/errors';
import type { SqlTargetOptions } from '../../../lib/fencing/targets/postgres';
import { rejection, until, useServer } from '../../support';
import { startPostgres } from '../../support/servers/postgres';
import { type Access, BRIEF, openBehindProxy, startWrite, useAccess } from './sql/access';
import { viaPg } from './sql/drivers';
import { skippingTime } from './sql/faults';

describe('a write that sends PostgreSQL no statement', () => {
  const db = useAccess(useServer(startPostgres), viaPg);

  async function idleTimeoutOf(access: Access, options: SqlTargetOptions = {}): Promise<string> {
    const writer = await db.open(5, { table: db.name, ...options }, access);
    const { rows } = await writer.write((tx) =>
      tx.query('SHOW idle_in_transaction_session_timeout'),
    );
    return rows[0].idle_in_transaction_session_timeout;
  }

  /** A new role that may write the test's table of fences. */
  async function newRole(suffix: string): Promise<Access> {
    const user = `${db.name}_${suffix}`;
    await db.open(5, { table: db.name });
    await db.sql(`CREATE ROLE ${user} LOGIN; GRANT ALL ON ${db.name} TO ${user}`);
    return db.connect({ user });
  }

  it('commits after a synchronous step of more than five seconds', async () => {
    const writer = await db.open();
    await writer.write(async (tx) => {
      await db.put(tx, 'before');
      Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 5500);
      await db.put(tx, 'after');
    });
    expect(await db.read()).to.equal('after');
  });

  it('pauses for over five minutes under a timeoutMs, or under a hold', () =>
    skippingTime(async (skip) => {
      const options = { idleTimeoutMs: 2000 };
      const pausing = (value: string) => async (tx: unknown) => {
        skip(600_000);
        await sleep(700);
        await db.put(tx, value);
      };
      await (await db.open(5, options)).write(pausing('timeout'), { timeoutMs: 3_600_000 });
      expect(await db.read()).to.equal('timeout');

      const call = { signal: new AbortController().signal, progress() {}, async confirmHeld() {} };
      const write = await db.access.target(options).open({ names: [db.name], token: 5 }, call);
      await write(pausing('hold'), call);
      expect(await db.read()).to.equal('hold');
    }));

  it('is kept long only where every role that may raise its fence may end it', async () => {
    const own = await newRole('own');
    expect(await idleTimeoutOf(own)).to.equal('5min');
    await newRole('other');
    expect(await idleTimeoutOf(own)).to.equal('5s');
    await db.sql(`GRANT pg_signal_backend TO ${db.name}_other`);
    expect(await idleTimeoutOf(own)).to.equal('5min');
    expect(await idleTimeoutOf(db.access), 'of a superuser').to.equal('5s');

    await db.sql('REVOKE EXECUTE ON FUNCTION pg_terminate_backend FROM PUBLIC');
    const withoutFunction = await idleTimeoutOf(own).finally(() =>
      db.sql('GRANT EXECUTE ON FUNCTION pg_terminate_backend TO PUBLIC'),
    );
    expect(withoutFunction).to.equal('5s');
  });

  it('is kept no longer than an idleTimeoutMs that was given', async () => {
    expect(await idleTimeoutOf(db.access, { idleTimeoutMs: 7000 })).to.equal('7s');
  });

  it('is ended by a successor with no wait, once it has been silent for idleTimeoutMs', async () => {
    const { proxy, writer } = await openBehindProxy(db);
    const frozen = await startWrite(db, writer, 'late');
    proxy.hold('up');
    const silent =
      "SELECT FROM pg_stat_activity WHERE state = 'idle in transaction' " +
      "AND state_change < now() - interval '1 s'";
    await until(async () => (await db.sql(silent)).length);
    // A wait that ran out would cost the successor its connection.
    const successor = db.connect({}, 1);
    const before = await successor.sql('SELECT pg_backend_pid()');
    await db.open(7, BRIEF, successor);
    expect(await successor.sql('SELECT pg_backend_pid()')).to.eql(before);
    proxy.release();
    expect(await rejection(frozen.finish())).to.be.instanceOf(Error);
    expect(await rejection(writer.write(() => {}))).to.be.instanceOf(FencedError);
    expect(await db.read()).to.equal(undefined);
  });
});
