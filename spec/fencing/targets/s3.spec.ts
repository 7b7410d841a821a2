import * as sdk from '@aws-sdk/client-s3';
import { expect } from 'chai';
import { FencedError, WriteUnknownError } from '../../../lib/errors';
import { s3Target } from '../../../lib/fencing/targets/s3';
import { FencedWriter } from '../../../lib/fencing/writer';
import { rejection, until, useServer } from '../../support';
import type { Reply } from '../../support/http-proxy';
import { startMinio } from '../../support/servers/minio';
import { behavesAsAnObjectStore, CHANGE, type ObjectStore, useObject } from './object-store';

const MANIFEST_PUT = /^PUT \/fenced\/\w+\?/;
/** Too long for the manifest. */
const long = (letter: string) => letter.repeat(2 ** 16 + 1);
const dataName = (token: number, digit = '0') => `${token}-${digit.repeat(32)}`;
const xml = (status: number, body: string): Reply => ({ status, body });
const failure = (status: number, code: string) =>
  xml(status, `<Error><Code>${code}</Code></Error>`);

describe('s3Target', () => {
  const server = useServer(startMinio);
  let s3: sdk.S3Client;
  before(() => (s3 = server.connect()));
  const at = (Key: string) => ({ Bucket: server.bucket, Key });
  const put = (key: string, text: string) =>
    s3.send(new sdk.PutObjectCommand({ ...at(key), Body: Buffer.from(text) }));
  const raw = async (key: string) =>
    (await s3.send(new sdk.GetObjectCommand(at(key)))).Body!.transformToString();
  const manifestOf = async (key: string) => JSON.parse(await raw(key));

  async function dataOf(key: string): Promise<string[]> {
    const listing = { Bucket: server.bucket, Prefix: `${key}.data/` };
    const { Contents = [] } = await s3.send(new sdk.ListObjectsV2Command(listing));
    return Contents.map(({ Key }) => Key!.slice(listing.Prefix.length));
  }

  async function uploadsOf(key: string): Promise<string[]> {
    const command = new sdk.ListMultipartUploadsCommand({ Bucket: server.bucket });
    const { Uploads = [] } = await s3.send(command);
    return Uploads.map(({ Key }) => Key!).filter((name) => name.startsWith(key));
  }

  const store: ObjectStore = {
    server,
    target: (key, port) => s3Target(server.connect(port), { bucket: server.bucket, key }),
    longCommit: MANIFEST_PUT,
    async size(key) {
      const data = at(`${key}.data/${(await manifestOf(key)).data}`);
      return (await s3.send(new sdk.HeadObjectCommand(data))).ContentLength!;
    },
    async leftovers(key) {
      const { data } = await manifestOf(key);
      return [...(await dataOf(key)).filter((name) => name !== data), ...(await uploadsOf(key))];
    },
  };
  const object = useObject(store);
  behavesAsAnObjectStore(store, object);

  describe('format 1', () => {
    const stamp = '{"format":1,"lock":["job"],"token":7,"writes":[["AAAAAAAAAAAA",3]]}';

    it('is what it writes', async () => {
      const writer = await object.open(5);
      expect(await manifestOf(object.key)).to.eql({
        fencedlock: { format: 1, lock: ['job'], token: 5, writes: [] },
      });
      await writer.write('hi');
      expect(await raw(object.key)).to.match(
        /^{"fencedlock":{"format":1,"lock":\["job"],"token":5,"writes":\[\["[\w-]{12}",1]]},"inline":"aGk="}$/,
      );
      await writer.write(long('a'));
      const manifest = await manifestOf(object.key);
      expect(manifest).to.have.keys('fencedlock', 'data');
      expect(manifest.data).to.match(/^5-[0-9a-f]{32}$/);
      expect(await raw(`${object.key}.data/${manifest.data}`)).to.equal(long('a'));
    });

    for (const holding of ['"inline":"aGk="', `"data":"${dataName(7)}"`]) {
      it(`is read from a manifest with ${holding}`, async () => {
        await put(`${object.key}.data/${dataName(7)}`, 'hi');
        await put(object.key, `{"fencedlock":${stamp},${holding}}`);
        expect(await rejection(object.open(5))).to.include({ code: 'FENCED', highest: 7 });
        await object.open(8);
        expect(await object.text()).to.equal('hi');
      });
    }

    it('is the only one that it opens', async () => {
      await put(object.key, '{"fencedlock":{"format":2}}');
      expect((await rejection(object.open(5))).message).to.match(/later release/);
    });
  });

  for (const content of ['', 'a report', '{"fencedlock":', long('abc')]) {
    it(`leaves an object of ${content.length} bytes that is no manifest as it is`, async () => {
      await put(object.key, content);
      expect((await rejection(object.open(5))).message).to.match(/s3Target did not write/);
      expect(await raw(object.key)).to.equal(content);
    });
  }

  it('takes over with one read and one write, and copies no data', async () => {
    const target = store.target(object.key, object.proxy.port);
    await (await FencedWriter.open({ name: 'job', token: 5 }, target)).write(long('a'));
    object.proxy.on(/prefix=/, () => new Promise(() => {}), Infinity);
    object.proxy.requests.length = 0;
    await FencedWriter.open({ name: 'job', token: 7 }, target);
    expect(object.proxy.requests.filter((line) => !line.includes('prefix='))).to.eql([
      `GET /fenced/${object.key}?x-id=GetObject`,
      `PUT /fenced/${object.key}?x-id=PutObject`,
    ]);
  });

  for (const [status, code] of [
    [412, 'PreconditionFailed'],
    [409, 'ConditionalRequestConflict'],
    [404, 'NoSuchKey'],
  ] as const) {
    it(`reads again after a ${status}, and does not call it fenced`, async () => {
      object.proxy.on(CHANGE, () => failure(status, code));
      const writer = await object.openByProxy(5);
      object.proxy.on(CHANGE, () => failure(status, code), 2);
      await writer.write('value');
      expect(await object.text()).to.equal('value');
    });
  }

  it('says that the fence is gone when the manifest has been deleted', async () => {
    const writer = await object.openByProxy(5);
    await s3.send(new sdk.DeleteObjectCommand(at(object.key)));
    // As S3 answers. Some releases of MinIO accept If-Match on a missing key.
    object.proxy.on(CHANGE, () => failure(404, 'NoSuchKey'));
    expect((await rejection(writer.write('value'))).message).to.match(/fence .* is gone/);
  });

  for (const header of ['If-Match', 'If-None-Match']) {
    it(`refuses a store that ignores ${header}, and keeps the value`, async () => {
      await (await object.open(5)).write('kept');
      const ignoring = server.connect();
      ignoring.middlewareStack.add(
        (next) => (args: any) => {
          Reflect.deleteProperty(args.input, header.replaceAll('-', ''));
          return next(args);
        },
        { step: 'initialize' },
      );
      const target = s3Target(ignoring, { bucket: server.bucket, key: object.key });
      for (const token of [7, 8]) {
        const error = await rejection(FencedWriter.open({ name: 'job', token }, target));
        expect(error.message).to.include(`wrong ${header} was accepted`);
      }
      expect(await object.text()).to.equal('kept');
    });
  }

  it('does not take another refusal for proof that the store checks conditions', async () => {
    const refusing = server.connect();
    const denial = Object.assign(new Error('denied'), { $metadata: { httpStatusCode: 403 } });
    refusing.middlewareStack.add(
      (next) => (args: any) =>
        /^"0+"$/.test(args.input.IfMatch) ? Promise.reject(denial) : next(args),
      { step: 'initialize' },
    );
    const target = s3Target(refusing, { bucket: server.bucket, key: object.key });
    expect(await rejection(FencedWriter.open({ name: 'job', token: 5 }, target))).to.equal(denial);
  });

  it('passes on a refusal to read the data, and does not call it deleted', async () => {
    await (await object.open(5)).write(long('a'));
    object.proxy.on(/^GET .*\.data\//, () => failure(403, 'AccessDenied'));
    const error = await rejection(store.target(object.key, object.proxy.port).read());
    expect(error).to.include({ name: 'AccessDenied' });
  });

  it('goes on when the store hangs up on its connection after each conflict', async () => {
    const writer = await object.openByProxy(5);
    await writer.write('first');
    await (await object.open(5)).write('rival');
    object.proxy.on(/^GET /, () => 'cut');
    await writer.write('value');
    expect(await object.text()).to.equal('value');
  });

  describe('data objects', () => {
    it('are removed once they are superseded, by any holder', async () => {
      await (await object.open(5)).write(long('a'));
      const writer = await object.open(7);
      await writer.write(long('b'));
      expect(await dataOf(object.key)).to.have.length(1);
      await writer.write('short');
      expect(await dataOf(object.key)).to.eql([]);
    });

    it('are removed by a writer that is refused', async () => {
      const older = await object.open(5);
      await (await object.open(7)).write('newer');
      expect(await rejection(older.write(long('a')))).to.be.instanceOf(FencedError);
      expect(await dataOf(object.key)).to.eql([]);
    });

    it('are kept for a write in doubt, which may yet land', async () => {
      const writer = await object.openByProxy(5);
      let deliver!: () => Promise<unknown>;
      object.proxy.on(MANIFEST_PUT, ({ forward }) => ((deliver = forward), 'cut'));
      object.proxy.on(MANIFEST_PUT, () => failure(403, 'AccessDenied'));
      expect(await rejection(writer.write(long('a')))).to.be.instanceOf(WriteUnknownError);
      await deliver();
      expect(await object.text()).to.equal(long('a'));
    });

    it('of crashed holders are swept, but not live ones, drafts or strangers', async () => {
      await (await object.open(5)).write(long('a'));
      const { data: live } = await manifestOf(object.key);
      const kept = [dataName(10), dataName(11), '5-notes'];
      for (const name of [dataName(5), dataName(9), ...kept]) {
        await put(`${object.key}.data/${name}`, 'x');
      }
      const writer = await object.open(10);
      // The sweep goes in the order of the names, so this one is its last.
      await until(async () => !(await dataOf(object.key)).includes(dataName(9)));
      expect(await dataOf(object.key)).to.have.members([live, ...kept]);
      await writer.write('short');
      expect(await dataOf(object.key)).to.have.members(kept);
    });

    it('and unfinished uploads are swept from every page of a listing', async () => {
      const Key = `${object.key}.data/${dataName(5)}`;
      await put(Key, 'x');
      const { UploadId } = await s3.send(new sdk.CreateMultipartUploadCommand(at(Key)));
      expect(await uploadsOf(object.key)).to.eql([Key]);
      // MinIO lists no uploads by prefix, and gives no empty pages. S3 does both.
      const pages = {
        'continuation-token=2': `<Contents><Key>${Key}</Key></Contents>`,
        'list-type': '<NextContinuationToken>2</NextContinuationToken>',
        'key-marker=2': `<Upload><Key>${Key}</Key><UploadId>${UploadId}</UploadId></Upload>`,
        uploads: '<IsTruncated>true</IsTruncated><NextKeyMarker>2</NextKeyMarker>',
      };
      for (const [query, page] of Object.entries(pages)) {
        object.proxy.on(new RegExp(`^GET .*${query}`), () => xml(200, `<Page>${page}</Page>`));
      }
      await (await object.openByProxy(7)).write('short');
      expect(await store.leftovers(object.key)).to.eql([]);
    });

    it('that cannot be listed or deleted fail no write', async () => {
      object.proxy.on(/^DELETE |prefix=/, () => failure(403, 'AccessDenied'), Infinity);
      const writer = await object.openByProxy(5);
      await writer.write(long('a'));
      await writer.write(long('b'));
      expect(await object.text()).to.equal(long('b'));
    });

    it('that a reader misses make it read the manifest again', async () => {
      const writer = await object.open(5);
      await writer.write(long('a'));
      object.proxy.on(/^GET .*\.data\//, ({ forward }) => writer.write(long('b')).then(forward));
      expect(`${await store.target(object.key, object.proxy.port).read()}`).to.equal(long('b'));
    });

    it('that were deleted by hand make a read fail', async () => {
      await (await object.open(5)).write(long('a'));
      const [name] = await dataOf(object.key);
      await s3.send(new sdk.DeleteObjectCommand(at(`${object.key}.data/${name}`)));
      expect((await rejection(object.read())).message).to.match(/has been deleted/);
    });
  });

  it('names what is wrong with its arguments', async () => {
    const make = (client: any, location: any) => () => s3Target(client, location);
    expect(make({}, {})).to.throw(TypeError, /takes an S3Client/);
    expect(make(s3, { Bucket: 'b', Key: 'k' })).to.throw(TypeError, /It takes bucket, key/);
    expect(make(s3, { bucket: 'b', key: '' })).to.throw(RangeError, /key must not be empty/);
    expect(make(s3, { bucket: 'b', key: 'k'.repeat(961) })).to.throw(RangeError, /960 bytes/);
    const missing = s3Target(s3, { bucket: 'missing', key: 'k' });
    expect(await rejection(missing.read())).to.include({ name: 'NoSuchBucket' });
  });
});
