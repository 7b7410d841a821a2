import { writeFileSync } from 'node:fs';
import { delimiter, join } from 'node:path';
import { expect } from 'chai';
import { Etcd3 } from 'etcd3';
import { orSkip, rejection, run, tempDir, until, useEtcd } from '..';
import { etcdProgram } from './etcd-runtime';

describe('a throwaway etcd', () => {
  describe('of three members', () => {
    const etcd = useEtcd({ members: 3 });

    it('moves its leader, and outlives a frozen and a crashed one', async () => {
      const first = await etcd.leader();
      const second = await etcd.moveLeader();
      expect(second).not.to.equal(first);
      await second.freeze();
      const third = await etcd.leader();
      await second.thaw();
      await third.kill();
      await until(() => etcd.client.put('key').value('value'));
      await third.start();
      expect(await until(() => third.client.get('key').string())).to.equal('value');
    });
  });

  describe('with proxies between its members', () => {
    const etcd = useEtcd({ members: 3, peerProxies: true });

    it('cuts off a leader, which the others replace, and lets it back', async () => {
      const first = await etcd.leader();
      const other = etcd.members.find((member) => member !== first)!;
      const links = etcd.peers!.of(first.plan);
      for (const link of links) link.hold();
      await until(async () => !(await first.scrape())('etcd_server_has_leader'));
      expect(await etcd.leader()).not.to.equal(first);
      await until(() => other.client.put('key').value('value'));
      expect(await first.client.get('key').serializable(true).string()).to.equal(null);
      for (const link of links) link.release();
      expect(await until(() => first.client.get('key').string())).to.equal('value');
    });
  });

  describe('of a release that can grant a token twice', () => {
    /** Runs `code` where `variable` leads to an etcd of that release, which can only say so. */
    async function withRelease(release: string, variable: 'PATH' | 'ETCD_BIN_DIR', code: string) {
      const dir = tempDir();
      const script = `#!/bin/sh\necho "etcd Version: ${release}"\n`;
      writeFileSync(join(dir.path, 'etcd'), script, { mode: 0o755 });
      const value = variable === 'PATH' ? dir.path + delimiter + process.env.PATH : dir.path;
      const env = { ETCD_BIN_DIR: undefined, ETCD_SUITE: undefined, [variable]: value };
      const args = ['--require', require.resolve('tsx/cjs'), '-e', code];
      return run(process.execPath, args, { cwd: __dirname, env }).finally(() => dir.remove());
    }

    it('is passed over on PATH, for a later one', async function () {
      this.timeout(300_000);
      await orSkip(this, () => etcdProgram('etcd'));
      const code = `require('./etcd-runtime').etcdProgram('etcd')
        .then((etcd) => etcd.run(['--version'])).then(console.log)`;
      expect(await withRelease('3.5.4', 'PATH', code)).to.match(/^etcd Version: (?!3\.5\.4$)/m);
      expect(await withRelease('3.5.5', 'PATH', code)).to.equal('etcd Version: 3.5.5');
    });

    it('is refused as a single member, where it is asked for', async () => {
      const code = `require('./etcd').startEtcd().catch(({ message }) => console.log(message))`;
      expect(await withRelease('3.4.16', 'ETCD_BIN_DIR', code)).to.include('Use etcd 3.4.21');
    });
  });

  describe('with TLS and auth', () => {
    const etcd = useEtcd({ tls: true, auth: true });

    it('keeps a user to its prefix', async () => {
      const user = new Etcd3({ ...etcd.options, auth: await etcd.addUser('worker', 'mine/') });
      await user.put('mine/key').value('');
      expect((await rejection(user.put('other').value('').exec())).message).to.match(/denied/);
      user.close();
    });

    it('counts watchers and streams', async () => {
      const watch = await etcd.startEtcdctl('watch', 'key');
      await until(async () => (await etcd.metrics()).watchers === 1);
      expect(await etcd.metrics()).to.include({ streams: 1 });
      await watch.kill();
      await until(async () => (await etcd.metrics()).streams === 0);
    });

    it('goes back to a snapshot', async () => {
      await etcd.client.put('snapshot/before').value('');
      const snapshot = await etcd.snapshot();
      await etcd.client.put('snapshot/after').value('');
      await etcd.restore(snapshot);
      expect(await etcd.keys('snapshot/')).to.eql(['snapshot/before']);
    });
  });
});
