import { inspect } from 'node:util';
import { gzipSync } from 'node:zlib';
import { expect } from 'chai';
import { gcsTarget } from '../../../lib/fencing/targets/gcs';
import { FencedWriter } from '../../../lib/fencing/writer';
import { rejection, useServer } from '../../support';
import { startGcs } from '../../support/servers/gcs';
import { behavesAsAnObjectStore, CHANGE, type ObjectStore } from './object-store';
import { TWO_PARTS, useObject } from './object-store';

const PART = /^PUT .*upload_id/;

describe('gcsTarget', () => {
  const server = useServer(startGcs);
  const metadataOf = async (key: string) => (await server.connect().file(key).getMetadata())[0];
  const store: ObjectStore = {
    server,
    target: (key, port) => gcsTarget(server.connect(port).file(key)),
    longCommit: PART,
    beforeLongCommit: 1,
    size: async (key) => Number((await metadataOf(key)).size),
    leftovers: async (key) => (await server.sessions()).filter((name) => name === key),
  };
  const object = useObject(store);
  const file = (port?: number) => server.connect(port).file(object.key);
  behavesAsAnObjectStore(store, object);

  it('keeps a fence of format 1 in the metadata, and the content as it is', async () => {
    const fence = async () => `${(await metadataOf(object.key)).metadata!.fencedlock}`;
    const writer = await object.open(5);
    expect(JSON.parse(await fence())).to.include({ format: 1, token: 5, vacant: true });
    await writer.write('hi');
    expect(await fence()).to.match(
      /^{"format":1,"lock":\["job"],"token":5,"writes":\[\["[\w-]{12}",1]]}$/,
    );
    expect(`${await file().download()}`).to.equal('hi');
  });

  it('reads a fence of format 1', async () => {
    const fencedlock = '{"format":1,"lock":["job"],"token":7,"writes":[],"vacant":true}';
    await file().save('', { resumable: false, metadata: { metadata: { fencedlock } } });
    expect(await rejection(object.open(5))).to.include({ code: 'FENCED', highest: 7 });
    expect(await object.read()).to.equal(undefined);
  });

  it("keeps an existing object's content, metadata and headers", async () => {
    const headers = { contentType: 'text/csv', cacheControl: 'no-cache' };
    await file().save('old', { resumable: false, metadata: { ...headers, metadata: { a: 'b' } } });
    const writer = await object.open(5);
    expect(await object.text()).to.equal('old');
    for (const content of ['new', TWO_PARTS]) {
      await writer.write(content);
      const resource = await metadataOf(object.key);
      expect(resource).to.include(headers);
      expect(resource.metadata).to.have.keys('a', 'fencedlock');
    }
  });

  it("keeps an object's encoding, storage class, access control list and key", async () => {
    const kmsKeyName = 'projects/p/locations/eu/keyRings/r/cryptoKeys/k';
    const acl = [{ entity: 'user-a@example.com', role: 'READER' }];
    const kept = {
      contentEncoding: 'gzip',
      storageClass: 'NEARLINE',
      customTime: '2020-01-01T00:00:00Z',
    };
    await file().save(gzipSync('old'), {
      resumable: false,
      metadata: { ...kept, acl, kmsKeyName },
    });
    const writer = await object.open(5);
    for (const content of ['new', 'newer', TWO_PARTS, 'newest']) {
      await writer.write(gzipSync(content));
      const [resource] = await file().getMetadata({ projection: 'full' });
      expect(resource).to.deep.include({
        ...kept,
        acl,
        kmsKeyName: `${kmsKeyName}/cryptoKeyVersions/1`,
      });
    }
    await writer.write('plain');
    expect(await metadataOf(object.key)).not.to.have.property('contentEncoding');
  });

  it('keeps a customer-supplied key, and refuses a File that lacks it', async () => {
    const keyed = () => server.connect().file(object.key, { encryptionKey: Buffer.alloc(32, 1) });
    await keyed().save('old', { resumable: false });
    expect(await rejection(object.open(5))).to.include({ code: 'TARGET_UNSUPPORTED' });
    const writer = await FencedWriter.open({ name: 'job', token: 5 }, gcsTarget(keyed()));
    for (const content of ['new', TWO_PARTS]) {
      await writer.write(content);
      expect(await metadataOf(object.key)).to.have.property('customerEncryption');
    }
  });

  it('takes over with one read and one change of the metadata', async () => {
    await (await object.open(5)).write('value');
    expect(await object.methodsOf(() => object.openByProxy(7))).to.eql(['GET', 'PATCH']);
  });

  it('backs off while the object is changed too often', async () => {
    const writer = await object.openByProxy(5);
    let free: number | undefined;
    object.proxy.on(
      CHANGE,
      ({ forward }) => {
        free ??= performance.now() + 1000;
        return performance.now() < free ? { status: 429 } : forward();
      },
      Infinity,
    );
    await writer.write('value');
    expect(await object.text()).to.equal('value');
  });

  for (const content of [Buffer.from('short'), TWO_PARTS]) {
    it(`keeps the object and its fence when ${content.length} bytes are damaged on their way`, async () => {
      const writer = await object.openByProxy(5);
      await writer.write('kept');
      object.proxy.on(/multipart|upload_id/, ({ body, forward }) => {
        body[body.indexOf(content.subarray(0, 5))]! ^= 1;
        return forward();
      });
      expect((await rejection(writer.write(content))).message).to.match(/CRC32C/);
      expect(await object.text()).to.equal('kept');
      expect(await rejection(object.open(4))).to.include({ code: 'FENCED', highest: 5 });
    });
  }

  it('sends the rest of a part of which the service kept only the start', async () => {
    const writer = await object.openByProxy(5);
    object.proxy.on(PART, (exchange) => {
      exchange.body = exchange.body.subarray(0, 2 ** 18);
      exchange.headers['content-length'] = `${2 ** 18}`;
      exchange.headers['content-range'] = `bytes 0-${2 ** 18 - 1}/*`;
      return exchange.forward();
    });
    await writer.write(TWO_PARTS);
    expect((await object.read())?.equals(TWO_PARTS)).to.equal(true);
  });

  it('gives an upload up when the service keeps nothing of a part', async () => {
    const writer = await object.openByProxy(5);
    object.proxy.on(PART, () => ({ status: 308 }));
    expect((await rejection(writer.write(TWO_PARTS))).message).to.match(/stuck at byte 0/);
    expect(await store.leftovers(object.key)).to.eql([]);
  });

  it('resumes an upload after a part and the commit have failed', async () => {
    const writer = await object.openByProxy(5);
    object.proxy.on(PART, () => ({ status: 503 }));
    object.proxy.on(PART, ({ forward }) => forward());
    object.proxy.on(PART, () => ({ status: 429 }));
    await writer.write(TWO_PARTS);
    expect((await object.read())?.equals(TWO_PARTS)).to.equal(true);
  });

  it('asks for long content again when a writer with the same token came between', async () => {
    const [writer, rival] = [await object.openByProxy(5), await object.open(5)];
    object.proxy.on(PART, ({ forward }) => rival.write('rival').then(forward));
    expect((await rejection(writer.write(TWO_PARTS))).message).to.match(/Write again/);
    expect(await object.text()).to.equal('rival');
  });

  it('writes nothing once a plain upload has erased the fence', async () => {
    const writer = await object.open(5);
    await file().save('plain', { resumable: false });
    expect((await rejection(writer.write('value'))).message).to.match(/fence .* is gone/);
    expect(await object.text()).to.equal('plain');
  });

  it("shows neither the access token nor an upload's id in an error", async () => {
    const signed = file(object.proxy.port);
    signed.storage.retryOptions.maxRetries = 0;
    const sign = (options: any) => {
      if (options.headers?.set) options.headers.set('authorization', 'Bearer SECRET');
      else options.headers = { ...options.headers, authorization: 'Bearer SECRET' };
      return options;
    };
    // Version 9 of the SDK calls `resolved`, and earlier ones `request`.
    signed.storage.interceptors.push({ request: sign, resolved: sign } as never);
    const writer = await FencedWriter.open({ name: 'job', token: 5 }, gcsTarget(signed));
    object.proxy.on(/multipart/, () => ({ status: 403 }));
    object.proxy.on(PART, ({ url }) => ({ status: 410, body: url }));
    for (const content of ['short', TWO_PARTS]) {
      const error = await rejection(writer.write(content));
      expect(inspect(error, { depth: null })).not.to.match(/SECRET|upload_id=\w/);
    }
  });

  it('names what is wrong with its argument', async () => {
    const bucket = server.connect();
    expect(() => gcsTarget(bucket as never)).to.throw(TypeError, /takes a File/);
    expect(() => gcsTarget(bucket.file('a', { generation: 1 }))).to.throw(TypeError, /generation/);
    const missing = gcsTarget(bucket.storage.bucket('missing').file('a'));
    expect((await rejection(missing.read())).message).to.match(/bucket does not exist/);
  });
});
