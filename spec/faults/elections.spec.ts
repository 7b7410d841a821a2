import { expect } from 'chai';
import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { lockHandler } from '../../lib/http';
import { rejection, renewal, until, useScenarios } from './support';
import type { Scene } from './support/scene';

/** Each entry's key and token, and apart from those its lease. */
async function entriesOf(s: Scene) {
  const { kvs } = await s.etcd.client.getAll().prefix('locks/job/').sort('Create', 'Ascend').exec();
  const places = kvs.map(({ key, create_revision }) => `${key} ${create_revision}`);
  return { places, leases: kvs.map(({ lease }) => lease) };
}

/** What a leader does when it wakes from a freeze, and finds that they have run out by its records. */
const revokeAll = (s: Scene, leases: string[]) =>
  Promise.all(leases.map((ID) => s.etcd.client.leaseClient.leaseRevoke({ ID }).catch(() => {})));

describe('Across an election of etcd', () => {
  const scenario = useScenarios({ members: 3 });

  scenario('a keepalive from before it does not count, though a majority answers', async (s) => {
    const { relay, lock } = await s.relayed({ ttlMs: 12_000 }, await s.etcd.leader());
    const hold = await s.acquire(lock);
    const [keepAlive, proof] = await Promise.all([
      relay.holdRequest('LeaseKeepAlive'),
      // Not the read that follows the start of the hold's watch.
      until(() => hold.remainingMs < 8500).then(() => relay.holdRequest('Txn')),
    ]);
    relay.rules.set('LeaseKeepAlive', () => undefined);
    await keepAlive.deliver();
    await s.etcd.moveLeader();
    await proof.deliver();
    expect(await rejection(renewal(lock, hold))).to.include({ reason: 'expired' });
  });

  scenario('entries move to leases that the old leader does not know', async (s) => {
    const hold = await s.acquire(s.lock({ ttlMs: 6000 }));
    const waiter = await s.enqueue(s.lock({ ttlMs: 6000 }));
    const before = await entriesOf(s);
    await s.etcd.moveLeader();
    await until(async () => (await entriesOf(s)).leases.every((id) => !before.leases.includes(id)));

    await revokeAll(s, before.leases);
    expect((await entriesOf(s)).places).to.eql(before.places);
    await hold.release();
    expect(hold.signal.aborted).to.equal(false);
    await using next = await waiter.granted;
    expect(next.token).to.equal(waiter.token);
  });

  scenario('a hold over HTTP moves at its next renewal, and only then', async (s) => {
    await using server = createServer(lockHandler(s.client())).listen(0, '127.0.0.1');
    await once(server, 'listening');
    const send = (method: string, body: object) =>
      fetch(`http://127.0.0.1:${(server.address() as AddressInfo).port}/v1/locks/job`, {
        method,
        headers: { 'content-type': 'application/json', connection: 'close' },
        body: JSON.stringify({ holder: 'a', ...body }),
      });
    const { token } = (await (await send('POST', { seconds: 600 })).json()) as { token: number };
    const before = await entriesOf(s);
    await s.etcd.moveLeader();

    expect(await (await send('PUT', { token })).json()).to.eql({ token, expires_in: 600 });
    await revokeAll(s, before.leases);
    const after = await entriesOf(s);
    expect(after.places).to.eql(before.places);
    await send('PUT', { token });
    expect(await entriesOf(s)).to.eql(after);
    expect((await send('DELETE', { token })).status).to.equal(204);
  });
});
