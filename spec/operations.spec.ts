import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect } from 'chai';
import { Election, etcdTarget, FencedWriter, Lock, LockDeniedError, Semaphore } from '../lib';
import { lockHandler } from '../lib/http';
import { useHandlers } from './http/api';
import { rejection, ROOT, useEtcd } from './support';
import { next, useClients } from './support/clients';

const page = readFileSync(join(ROOT, 'docs/operations.md'), 'utf8');
const ROLE_COMMANDS = page.match(/(?<=^etcdctl )(role|user) .*/gm)!;

// From 3.5.28 on, etcd checks permissions in nested transactions and in keepalives.
for (const suite of [undefined, 'forky']) {
  describe(`the least role in docs/operations.md, on ${suite ?? 'this machine'}'s etcd`, () => {
    const etcd = useEtcd({ auth: true, suite });
    const clients = useClients(etcd);
    const serve = useHandlers();
    const password = 'password';
    const connect = (username = 'worker', prefix = 'locks/') =>
      clients.connect({ prefix, auth: { username, password } });

    async function allow(name: string, permission: 'Read' | 'Write', prefix: string) {
      const role = await etcd.client.role(name).create();
      await role.grant({ permission, range: etcd.client.range({ prefix }) });
      return role;
    }

    before(async () => {
      const worker = await etcd.client.user('worker').create(password);
      for (const line of ROLE_COMMANDS) await etcd.etcdctl(...line.split(' '));
      await worker.addRole(await allow('data', 'Write', 'data/'));
      for (const permission of ['Read', 'Write'] as const) {
        const user = await etcd.client.user(permission).create(password);
        await user.addRole(await allow(permission, permission, 'locks/'));
      }
    });

    it('can take, wait for, renew, remove and release a lock', async () => {
      const [first, second] = [
        new Lock(connect(), 'job', { ttlMs: 5000 }),
        new Lock(connect(), 'job'),
      ];
      const hold = (await first.tryAcquire())!;
      const waiting = second.acquire();
      await Promise.all([next(second, 'queued'), next(first, 'renewed')]);
      expect(await connect().forceRelease('job', hold.token)).to.equal(true);
      await (await waiting).release();
      expect(await etcd.keys('locks/job/')).to.eql([]);
    });

    it('can use once, semaphores, elections and an etcd target', async () => {
      const client = connect();
      const lock = new Lock(client, ['a', 'b']);
      const write = () =>
        lock.runOnce('id', async (hold) => {
          const writer = await FencedWriter.open(hold, etcdTarget(client));
          await writer.write([{ put: 'data/key', value: 'written' }]);
        });
      expect([(await write()).ran, (await write()).ran]).to.eql([true, false]);
      expect(await etcd.client.get('data/key').string()).to.equal('written');
      expect(await new Semaphore(client, 's', { permits: 2 }).withPermit(() => 1)).to.equal(1);
      expect(await new Election(client, 'e').run(() => 2)).to.equal(2);
    });

    it('can serve the HTTP API', async () => {
      const api = await serve(lockHandler(connect()));
      const { token } = (await api.post('http', { holder: 'a', seconds: 30 })).body;
      const hold = { holder: 'a', token };
      expect((await api.put('http', hold)).status).to.equal(200);
      expect((await api.put('http', { ...hold, seconds: 60 })).status).to.equal(200);
      expect((await api.get('http')).body).to.include(hold);
      expect((await api.delete('http', hold)).status).to.equal(204);
    });

    it('can look with read alone', async () => {
      const { token } = await new Lock(connect(), 'seen').acquire();
      const reader = connect('Read');
      expect(await reader.isCurrent('seen', token)).to.equal(true);
      expect((await reader.inspect('seen')).holders).to.have.length(1);
      const names = [];
      for await (const { name } of reader.list()) names.push(name);
      expect(names).to.include('seen');
    });

    it('cannot lock with any less, or under another prefix', async () => {
      for (const client of [connect('Read'), connect('Write'), connect('worker', 'other/')]) {
        const error = await rejection(new Lock(client, 'less').acquire());
        expect(error).to.be.instanceOf(LockDeniedError);
      }
    });
  });
}
