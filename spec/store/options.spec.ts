import { expect } from 'chai';
import { copyFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { inspect } from 'node:util';
import { EtcdStore } from '../../lib/store/etcd-store';
import type { Credentials } from '../../lib/store/options';
import { makeCertificates, rejection, tempDir, useEtcd } from '../support';
import { put, repeated, useStores } from './stores';

describe('the options of a store', () => {
  const etcd = useEtcd({ tls: true, auth: true });
  const stores = useStores();
  const pems = () => etcd.certificates!.credentials;
  const files = () => {
    const { ca, cert, key } = etcd.certificates!.files;
    return { caFile: ca, certFile: cert, keyFile: key };
  };
  const open = (credentials: Credentials) => stores.open({ ...etcd.options, credentials });

  describe('credentials', () => {
    it('can be text, with either kind of line break, or files', async () => {
      const asText = (eol: string) =>
        Object.fromEntries(
          Object.entries(pems()).map(([field, pem]) => [field, String(pem).replaceAll('\n', eol)]),
        );
      for (const credentials of [asText('\n'), asText('\r\n'), files()]) {
        expect(await put(open(credentials))).to.include({ succeeded: true });
      }
    });

    it('are read again for each connection, and outlast a renewal that is half done', async () => {
      const stranger = (await makeCertificates()).files;
      const dir = tempDir().path;
      const [certFile, keyFile] = [join(dir, 'cert'), join(dir, 'key')];
      copyFileSync(stranger.cert, certFile);
      copyFileSync(stranger.key, keyFile);
      const proxy = await stores.proxy(etcd.hosts[0]!);
      const credentials = { caFile: files().caFile, certFile, keyFile };
      const store = stores.open({ ...etcd.options, hosts: proxy.host, credentials });
      expect(await rejection(repeated(() => put(store)))).to.include({ failure: 'denied' });
      copyFileSync(files().certFile, certFile);
      copyFileSync(files().keyFile, keyFile);
      await put(store);
      writeFileSync(keyFile, '');
      proxy.cut();
      await repeated(() => put(store));
      expect(store.events).to.have.length(3);
    });

    const MANGLED: [string, (pem: string) => string][] = [
      ['written as \\n', (pem) => pem.replaceAll('\n', '\\n')],
      ['line breaks were lost', (pem) => pem.replaceAll('\n', ' ')],
      ['line breaks were lost', (pem) => pem.replaceAll('\n', '')],
      ['wrapped in quotes', (pem) => `"${pem}"`],
      ['cut off', (pem) => pem.split('\n')[0]!],
      ['base64', (pem) => btoa(pem)],
      ['no BEGIN line', () => ''],
    ];
    it('name the field and the cause where a PEM is mangled, and show none of it', () => {
      for (const [field, pem] of Object.entries(pems())) {
        for (const [cause, mangle] of MANGLED) {
          expect(() => open({ ...pems(), [field]: mangle(String(pem)) }))
            .to.throw(TypeError, `credentials.${field} must`)
            .that.satisfies((error: Error) => error.message.includes(cause), cause)
            .and.satisfies((error: Error) => !inspect(error).includes(String(pem).split('\n')[1]!));
        }
      }
    });

    it('are refused where a file is missing, is given twice, or is the wrong one', () => {
      const { caFile, keyFile } = files();
      const REFUSED: [Credentials, string][] = [
        [{ caFile: 'missing' }, 'caFile names a file that cannot be read (ENOENT)'],
        [{ caFile: keyFile }, 'caFile must name a PEM file, but it holds no certificate'],
        [{ ...files(), keyFile: String(pems().privateKey) }, 'keyFile must name a file'],
        [{ ...files(), certFile: caFile }, 'keyFile must be the unencrypted key of'],
        [{ caFile, rootCertificate: pems().rootCertificate }, 'not both'],
        [{ keyFile }, 'keyFile and credentials.certFile must be given together'],
      ];
      for (const [given, message] of REFUSED)
        expect(() => open(given)).to.throw(TypeError, message);
    });

    it('give the user that they name the smaller leases, as a password does', () => {
      expect(stores.open({ ...etcd.options, auth: undefined }).keysPerLease).to.equal(128);
      expect(stores.open(etcd.options).keysPerLease).to.equal(1024);
      expect(stores.open({ credentials: { caFile: files().caFile } }).keysPerLease).to.equal(1024);
    });
  });

  describe('in the environment', () => {
    const variables = (prefix: string) => ({
      [`${prefix}_ENDPOINTS`]: etcd.hosts.join(),
      [`${prefix}_CACERT`]: files().caFile,
      [`${prefix}_CERT`]: files().certFile,
      [`${prefix}_KEY`]: files().keyFile,
      [`${prefix}_USER`]: 'root',
      [`${prefix}_PASSWORD`]: etcd.options.auth!.password,
    });

    it("are etcdctl's where ours are unset", async () => {
      stores.setEnv(variables('ETCDCTL'));
      expect(await put(stores.open({}))).to.include({ succeeded: true });
      stores.setEnv({ ETCD_ENDPOINTS: 'ours.test', ETCD_USER: 'me:my:word' });
      expect(stores.open({}).settings).to.deep.include({
        hosts: ['ours.test:2379'],
        auth: { username: 'me', password: 'my:word' },
      });
    });

    it('give no secret to hosts that come from elsewhere, and yield to options', () => {
      stores.setEnv(variables('ETCD'));
      const none = { auth: undefined, credentials: undefined };
      expect(stores.open({ hosts: 'other.test' }).settings).to.include(none);
      const auth = { username: 'me', password: 'mine' };
      expect(stores.open({ auth }).settings).to.deep.include({ auth, credentials: files() });
      stores.setEnv({ ETCD_ENDPOINTS: undefined });
      expect(stores.open({}).settings).to.include(none);
    });

    it("do not send etcdctl's secrets to another cluster than its own", async () => {
      stores.setEnv({ ...variables('ETCDCTL'), ETCD_ENDPOINTS: 'ours.test' });
      expect(stores.open({}).settings).to.include({ auth: undefined, credentials: undefined });
      for (const ETCDCTL_ENDPOINTS of [etcd.hosts[0], undefined]) {
        stores.setEnv({ ETCD_ENDPOINTS: etcd.hosts[0], ETCDCTL_ENDPOINTS });
        expect(await put(stores.open({}))).to.include({ succeeded: true });
      }
    });

    it('are refused where the hosts are empty, or a user has no password', () => {
      stores.setEnv({ ETCD_ENDPOINTS: ' ', ETCDCTL_ENDPOINTS: 'etcd.test' });
      expect(() => new EtcdStore({})).to.throw(TypeError, 'ETCD_ENDPOINTS is empty');
      expect(stores.open({ hosts: 'given.test' }).hosts).to.eql(['given.test:2379']);
      stores.setEnv({ ETCD_ENDPOINTS: undefined, ETCDCTL_USER: 'me' });
      expect(() => new EtcdStore({})).to.throw(TypeError, 'ETCDCTL_USER needs a password');
    });
  });

  it('make an equal store once they have been cloned, as for another thread', async () => {
    const auth = { ...etcd.options.auth!, callOptions: () => ({}) };
    const grpcOptions = { 'grpc.primary_user_agent': 'test', interceptor_providers: [() => null] };
    const { settings } = stores.open({ ...etcd.options, auth, grpcOptions });
    const twin = stores.open(structuredClone(settings));
    expect(twin.settings).to.eql(settings);
    expect(await put(twin)).to.include({ succeeded: true });
    const bytes = structuredClone(pems());
    expect(await put(open(bytes))).to.include({ succeeded: true });
  });
});
