import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { expect } from 'chai';
import { Lock } from '../../lib';
import { version } from '../../package.json';
import { apiAt } from '../http/api';
import { type Child, startProxy, tempDir, until, useEtcd } from '../support';
import { aborted } from '../support/clients';
import { outcomeOf, quoted, useCommand } from './command';

describe('etcd-fenced-lock', () => {
  const etcd = useEtcd();
  const { clients, argv, spawn, start, exec } = useCommand(etcd);

  /** Makes an entry by hand, so that its age is known, and returns its token. */
  async function enter(key: string, holder: string, minutes: number, mode = 'exclusive') {
    const queuedAt = Date.now() - minutes * 60_000;
    const value = JSON.stringify({ holder, mode, queuedAt });
    return Number((await etcd.client.put(clients.prefix + key).value(value)).header.revision);
  }

  it('prints its version and its help', async () => {
    expect(await exec('--version')).to.include({ code: 0, stdout: version });
    expect((await exec('run', '-h')).stdout).to.include('Usage: etcd-fenced-lock run NAME');
  });

  it('exits with 64 on bad usage, and says why as JSON with --json', async () => {
    const { code, stdout, output } = await exec('list', '--json', '--ttl', '5s');
    expect([code, stdout]).to.eql([64, '']);
    const message = '--ttl does not apply to list.';
    expect(JSON.parse(output)).to.eql({ event: 'error', code: 'USAGE', message });
  });

  it('exits with 69, naming the hosts, where etcd does not answer', async () => {
    const proxy = await startProxy(etcd.members[0]!.plan.port);
    proxy.hold();
    const flags = ['--endpoints', ` http://${proxy.host}/, `, '--command-timeout', '300ms'];
    const { code, output } = await exec('list', ...flags).finally(() => proxy.stop());
    expect(code).to.equal(69);
    expect(output).to.include(`etcd at ${proxy.host} gave no answer`);
  });

  describe('list', () => {
    it('shows a row for each holder, and lets no name or holder control the terminal', async () => {
      const a = await enter('billing/1', 'web-1:42', 125);
      await enter('billing/2', 'web-2:43', 1);
      const b = await enter('cache/1', 'reader', 60 * 49, 'shared');
      const c = await enter('cache/2', '\x9b2J\u202e', -5, 'shared');
      const d = Number(
        (await etcd.client.put(`${clients.prefix}x\ny/1`).value('')).header.revision,
      );
      const token = (value: number) => String(value).padEnd(5);
      expect((await exec('list')).stdout.split('\n')).to.eql([
        'NAME     HOLDER            TOKEN  MODE       AGE   WAITERS',
        `billing  web-1:42          ${token(a)}  exclusive  2h5m  1`,
        `cache    reader            ${token(b)}  shared     2d1h  0`,
        `cache    "\\u009b2J\\u202e"  ${token(c)}  shared     0s    0`,
        `"x\\ny"   lease 0           ${token(d)}  exclusive  -     0`,
      ]);

      const { stdout } = await exec('--json', 'list');
      const locks = [];
      for await (const lock of clients.connect().list()) locks.push(lock);
      expect(stdout).to.match(/^[ -~]+$/);
      expect(JSON.parse(stdout)).to.eql(JSON.parse(JSON.stringify(locks)));
    });

    it('says so where there is no lock', async () => {
      expect((await exec('list')).stdout).to.equal(`No lock is held under ${clients.prefix}`);
    });

    it('exits with 74 where its output cannot be written', async () => {
      const { code, output } = await outcomeOf(
        spawn(['sh', '-c', `${quoted(argv('list'))} >/dev/full`]),
      );
      expect(code).to.equal(74);
      expect(output).to.include('The output could not be written');
    });

    it('ends quietly when its reader has had enough', async () => {
      await Promise.all(Array.from({ length: 300 }, (_, i) => enter(`${i}/1`, 'h'.repeat(999), 0)));
      const line = `{ ${quoted(argv('list'))}; echo "code $?" >&2; } | head -n 1 >/dev/null`;
      expect((await outcomeOf(spawn(['sh', '-c', line]))).output).to.equal('code 0\n');
    });
  });

  it('status shows the holders and then the waiters, or that the lock is free', async () => {
    const a = await enter('job/2', 'a', 61);
    const b = await enter('job/1', 'b', 60, 'shared');
    const { stdout } = await exec('status', 'job');
    expect(stdout.split('\n').map((line) => line.split(/ +/).join(' '))).to.eql([
      'STATE HOLDER TOKEN MODE AGE',
      `holds a ${a} exclusive 1h1m`,
      `waits b ${b} shared 1h`,
    ]);
    expect(await exec('status', '--', '-x')).to.include({ code: 0, stdout: '-x is free' });
  });

  it('status shows the key by which etcdctl lock shares a name that is escaped', async () => {
    const name = 'jobs/100%';
    const { key } = JSON.parse((await exec('status', name, '--json')).stdout);
    expect(key).to.equal(`${clients.prefix}jobs%2F100%25`);
    expect((await exec('status', name)).stdout).to.include(`give etcdctl lock is ${key}`);
    const etcdctl = await etcd.startEtcdctl('lock', key);
    await etcdctl.line(key);
    const { code } = await exec('run', name, '--try', '--', 'true').finally(() => etcdctl.kill());
    expect(code).to.equal(75);
  });

  it('release removes the entry with that token, and exits with 1 for any other', async () => {
    const hold = await new Lock(clients.connect(), 'job').acquire();
    expect((await exec('release', 'job', '--token', `${hold.token + 1}`)).code).to.equal(1);
    expect(await clients.keys()).to.have.length(1);
    const { stdout } = await exec('release', 'job', `--token=${hold.token}`, '--json');
    expect(JSON.parse(stdout)).to.eql({ name: 'job', token: hold.token, released: true });
    expect((await aborted(hold.signal)).reason).to.equal('revoked');
  });

  it('answers --help without loading a dependency', async () => {
    const help = spawn(argv('--help'), { NODE_DEBUG: 'module' });
    const { code, output } = await outcomeOf(help);
    expect(code).to.equal(0);
    expect(output).to.include('cli/help.js').and.not.include('etcd3');
  });

  describe('serve', () => {
    const wish = { holder: 'a', seconds: 600 };
    const apiOf = async (server: Child) =>
      apiAt(Number((await server.line(/^Listening on http:\/\/127\.0\.0\.1:/)).split(':').at(-1)));

    it('serves on loopback, and at SIGTERM keeps the holds and turns the waiters away', async () => {
      const server = start('serve', '--port', '0');
      const api = await apiOf(server);
      const { token } = (await api.post('job', wish)).body;
      const waiter = api.post('job', { ...wish, wait: 600 });
      await until(async () => (await api.get('job')).body.waiters.length);

      const answer = await text(connect(api.port, '127.0.0.1').end('not HTTP\r\n\r\n'));
      expect(answer).to.match(/^HTTP\/1.1 400 [^]*problem\+json[^]*\/problems\/invalid-request/);
      const expecting = await api.get('job', undefined, { headers: { expect: 'anything' } });
      expect(expecting.status).to.equal(200);
      expect((await exec('serve', '--port', `${api.port}`)).code).to.equal(71);

      await once(connect(api.port, '127.0.0.1').resume(), 'connect'); // It never sends a request.
      server.process.kill('SIGTERM');
      expect((await waiter).status).to.equal(503);
      await server.succeeded();
      expect(await clients.keys()).to.have.length(1);
      expect(await clients.connect().isCurrent('job', token)).to.equal(true);
    });

    it('will not listen off loopback without a bearer token', async () => {
      // Should the check fail, the port is taken, so that nothing is ever exposed.
      const port = `${etcd.members[0]!.plan.port}`;
      const { code, output } = await exec('serve', '--host', '0.0.0.0', '--port', port);
      expect(code).to.equal(64);
      expect(output).to.include('needs a bearer token');
    });

    it('takes the bearer token from a file or from LOCK_BEARER_TOKEN', async () => {
      const file = join(tempDir().path, 'token');
      writeFileSync(file, 's3cret\n');
      for (const server of [
        start('serve', '--port=0', '--bearer-token-file', file),
        spawn(argv('serve', '--port=0'), { LOCK_BEARER_TOKEN: 's3cret' }),
      ]) {
        const api = await apiOf(server);
        const headers = { authorization: 'Bearer s3cret' };
        expect((await api.get('job')).status).to.equal(401);
        expect((await api.get('job', undefined, { headers })).status).to.equal(200);
      }
    });
  });
});

describe('etcd-fenced-lock on a cluster with TLS and users', () => {
  const etcd = useEtcd({ tls: true, auth: true });
  const { argv, spawn, exec } = useCommand(etcd);

  it("takes etcdctl's flags or their variables, and never shows a password", async () => {
    const { ca, cert, key } = etcd.certificates!.files;
    const { username, password } = etcd.options.auth!;
    const tls = ['--cacert', ca, '--cert', cert, '--key', key];
    const env = { ETCD_CACERT: ca, ETCD_CERT: cert, ETCD_KEY: key, ETCD_USER: username };
    const [byFlags, byVariables, wrong] = await Promise.all([
      exec('list', ...tls, '--user', `${username}:${password}`),
      outcomeOf(spawn(argv('list'), { ...env, ETCD_PASSWORD: password })),
      exec('list', ...tls, '--user', username, '--password', 'wr0ng'),
    ]);
    expect([byFlags.code, byVariables.code, wrong.code]).to.eql([0, 0, 77]);
    expect(wrong.output).to.include('authentication failed').and.not.include('wr0ng');
  });
});
