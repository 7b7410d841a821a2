import { expect } from 'chai';
import { Lock, LockHeldError, type LockEmitter } from '../../lib';
import { rejection, until, useEtcd } from '../support';
import { next, useClients } from '../support/clients';

const EVENTS = ['queued', 'acquired', 'failed', 'lost', 'released'] as const;

function record(emitter: LockEmitter) {
  const log: any[] = [];
  for (const type of EVENTS) emitter.on(type, (event: object) => log.push({ type, ...event }));
  return log;
}

describe('events', () => {
  const clients = useClients(useEtcd());

  it('follow each caller, alike on the lock and on its client', async () => {
    const first = await new Lock(clients.connect(), 'job').acquire();
    const client = clients.connect();
    const lock = new Lock(client, 'job');
    const [log, clientLog] = [record(lock), record(client)];
    await lock.tryAcquire();
    const run = lock.withLock(({ token }) => token);
    await next(lock, 'queued');
    await first.release();
    const token = await run;

    expect(log.map(({ type }) => type)).to.eql(['failed', 'queued', 'acquired', 'released']);
    expect(log[0].error).to.be.instanceOf(LockHeldError);
    for (const event of log.slice(1)) expect(event).to.include({ name: 'job', token });
    expect(log[2].waitedMs).to.be.above(log[1].waitedMs);
    expect(log[3].heldMs).to.be.above(0);
    expect(clientLog).to.eql(log);
  });

  it('end a hold with either lost or released', async () => {
    const lock = new Lock(clients.connect(), 'job', { stallTimeoutMs: 20 });
    const log = record(lock);
    await rejection(lock.withLock(() => next(lock, 'lost')));
    await until(async () => (await clients.keys()).length === 0);
    expect(log.map(({ type }) => type)).to.eql(['acquired', 'lost']);
    expect(log[1].error).to.include({ reason: 'stalled' });
  });

  it("turn a listener's error into a warning, and reach the other listeners", async () => {
    const lock = new Lock(clients.connect(), 'job');
    lock.on('acquired', () => {
      throw new Error('thrown');
    });
    lock.on('released', () => Promise.reject(new Error('rejected')));
    const log = record(lock);
    const warnings: string[] = [];
    const printers = process.listeners('warning');
    process.removeAllListeners('warning').on('warning', (w: any) => warnings.push(w.detail));
    try {
      expect(await lock.withLock(() => 'ran')).to.equal('ran');
      await until(() => warnings.length === 2);
    } finally {
      process.removeAllListeners('warning');
      for (const printer of printers) process.on('warning', printer);
    }
    expect(warnings.join()).to.match(/thrown.*rejected/s);
    expect(log).to.have.length(2);
    expect(await clients.keys()).to.eql([]);
  });
});
