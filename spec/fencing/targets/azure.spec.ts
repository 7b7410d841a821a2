import { inspect } from 'node:util';
import { gzipSync } from 'node:zlib';
import { BlobClient } from '@azure/storage-blob';
import { expect } from 'chai';
import { FencedError } from '../../../lib/errors';
import { PART_BYTES } from '../../../lib/fencing/cas/parts';
import { azureBlobTarget } from '../../../lib/fencing/targets/azure';
import { FencedWriter } from '../../../lib/fencing/writer';
import { rejection, useServer } from '../../support';
import type { Fault } from '../../support/http-proxy';
import { startAzurite } from '../../support/servers/azurite';
import { behavesAsAnObjectStore, CHANGE, type ObjectStore } from './object-store';
import { TWO_PARTS, useObject } from './object-store';

const BLOCK_LIST = /^PUT .*comp=blocklist/;

describe('azureBlobTarget', () => {
  const server = useServer(startAzurite);
  const blobAt = (key: string, port?: number) => server.connect(port).getBlockBlobClient(key);
  const store: ObjectStore = {
    server,
    target: (key, port) => azureBlobTarget(blobAt(key, port)),
    longCommit: BLOCK_LIST,
    size: async (key) => (await blobAt(key).getProperties()).contentLength!,
    // Azure has no call that deletes staged blocks. They have a test of their own below.
    async leftovers(key) {
      const names = [];
      for await (const { name } of server.connect().listBlobsFlat({ prefix: key }))
        names.push(name);
      return names.filter((name) => name !== key);
    },
  };
  const object = useObject(store);
  const blob = () => blobAt(object.key);
  behavesAsAnObjectStore(store, object);

  it('keeps a fence of format 1 in the metadata, and the content as it is', async () => {
    const fence = async () => (await blob().getProperties()).metadata!.fencedlock!;
    const writer = await object.open(5);
    expect(JSON.parse(await fence())).to.eql({
      format: 1,
      lock: ['job'],
      token: 5,
      writes: [],
      vacant: true,
    });
    await writer.write('hi');
    expect(await fence()).to.match(
      /^{"format":1,"lock":\["job"],"token":5,"writes":\[\["[\w-]{12}",1]]}$/,
    );
    expect(`${await blob().downloadToBuffer()}`).to.equal('hi');
  });

  it('reads a fence of format 1', async () => {
    const fencedlock = '{"format":1,"lock":["job"],"token":7,"writes":[],"vacant":true}';
    await blob().upload('', 0, { metadata: { fencedlock } });
    expect(await rejection(object.open(5))).to.include({ code: 'FENCED', highest: 7 });
    expect(await object.read()).to.equal(undefined);
  });

  it("keeps an existing blob's content, metadata and headers", async () => {
    const blobHTTPHeaders = { blobContentType: 'text/csv', blobCacheControl: 'no-cache' };
    await blob().upload('old', 3, { metadata: { team: 'billing' }, blobHTTPHeaders });
    const writer = await object.open(5);
    expect(await object.text()).to.equal('old');
    for (const content of ['new', TWO_PARTS]) {
      await writer.write(content);
      const properties = await blob().getProperties();
      expect(properties).to.include({ contentType: 'text/csv', cacheControl: 'no-cache' });
      expect(properties.metadata).to.have.keys('team', 'fencedlock');
    }
  });

  it("keeps a blob's tags, tier and encoding, and the case of its metadata's keys", async () => {
    const [tags, blobHTTPHeaders] = [{ Team: 'a b' }, { blobContentEncoding: 'gzip' }];
    await blob().upload('', 0, {
      metadata: { CostCentre: 'X1' },
      tags,
      blobHTTPHeaders,
      tier: 'Cool',
    });
    for (const [token, content] of [undefined, Buffer.from('new'), TWO_PARTS].entries()) {
      const writer = await object.open(token + 5);
      if (content) await writer.write(gzipSync(content));
      expect(await blob().getProperties()).to.include({
        contentEncoding: 'gzip',
        accessTier: 'Cool',
      });
      expect((await blob().getTags()).tags).to.eql(tags);
      const listing = server.connect().listBlobsFlat({ prefix: object.key, includeMetadata: true });
      expect((await listing.next()).value.metadata).to.have.keys('CostCentre', 'fencedlock');
    }
  });

  it('does not call content gzip that is not', async () => {
    await blob().upload('', 0, { blobHTTPHeaders: { blobContentEncoding: 'gzip' } });
    await (await object.open(5)).write('plain');
    expect((await blob().getProperties()).contentEncoding).to.equal(undefined);
  });

  it("names a blob's encryption scope in every change", async () => {
    const SCOPE = 'x-ms-encryption-scope';
    await blob().upload('old', 3);
    const scopes: unknown[] = [];
    // Azurite has no scopes.
    const withScope: Fault = async ({ method, headers, forward }) => {
      if (method === 'PUT') scopes.push(headers[SCOPE]);
      const reply = await forward();
      return { ...reply, headers: { ...reply.headers, [SCOPE]: 'billing' } };
    };
    object.proxy.on(/./, withScope, Infinity);
    const writer = await object.openByProxy(5);
    for (const content of ['new', TWO_PARTS]) await writer.write(content);
    expect(scopes).to.eql(Array(5).fill('billing'));
  });

  it('writes a tagged blob for a caller who may not use tags', async () => {
    await blob().upload('old', 3, { tags: { team: 'a' } });
    object.proxy.on(/comp=tags/, () => ({ status: 403 }), Infinity);
    await (await object.openByProxy(5)).write('new');
    expect(await object.text()).to.equal('new');
  });

  it('takes over with one read and one change of the metadata', async () => {
    await (await object.open(5)).write('value');
    expect(await object.methodsOf(() => object.openByProxy(7))).to.eql(['HEAD', 'PUT']);
    expect(object.proxy.requests[1]).to.include('comp=metadata');
  });

  it('reads again when a rival creates the blob first', async () => {
    object.proxy.on(CHANGE, async ({ forward }) => {
      await (await object.open(5)).write('rival');
      return forward();
    });
    await object.openByProxy(7);
    expect(await object.text()).to.equal('rival');
    expect(await rejection(object.open(5))).to.be.instanceOf(FencedError);
  });

  it('goes on after somebody else has added to the metadata', async () => {
    const writer = await object.open(5);
    await blob().setMetadata({ ...(await blob().getProperties()).metadata, team: 'billing' });
    await writer.write('value');
    expect((await blob().getProperties()).metadata).to.have.keys('team', 'fencedlock');
  });

  it('writes nothing once a plain upload has erased the fence', async () => {
    const writer = await object.open(5);
    await blob().upload('plain', 5);
    const error = await rejection(writer.write('value'));
    expect((error.cause ?? error).message).to.match(/fence .* is gone/);
    expect(await object.text()).to.equal('plain');
  });

  it("commits none of the blocks that an older holder stages among its successor's", async () => {
    const older = await object.openByProxy(5);
    let late: Promise<unknown> | undefined;
    object.proxy.on(/comp=block\b/, async ({ forward }) => {
      const newer = await object.openByProxy(7);
      object.proxy.on(BLOCK_LIST, (commit) => (late = forward()).then(commit.forward));
      await newer.write(TWO_PARTS);
      return { status: 201 };
    });
    const error = await rejection(older.write(Buffer.alloc(PART_BYTES + 1)));
    expect(error).to.be.instanceOf(FencedError);
    expect(await late).to.include({ status: 201 });
    expect((await object.read())?.equals(TWO_PARTS)).to.equal(true);
  });

  it('fails long content whose blocks a writer with the same token has swept away', async () => {
    const [writer, rival] = [await object.openByProxy(5), await object.open(5)];
    object.proxy.on(BLOCK_LIST, ({ forward }) => rival.write(TWO_PARTS).then(forward));
    const error = await rejection(writer.write(Buffer.alloc(PART_BYTES + 1)));
    expect(error).to.include({ code: 'InvalidBlockList' });
    expect((await object.read())?.equals(TWO_PARTS)).to.equal(true);
  });

  it('leaves the blocks of a failed stream only until the next write', async () => {
    const staged = async () => (await blob().getBlockList('uncommitted')).uncommittedBlocks;
    const writer = await object.open(5);
    async function* failing() {
      yield TWO_PARTS;
      throw new Error('The source failed.');
    }
    await rejection(writer.write(failing()));
    expect(await staged()).to.have.length(1);
    await writer.write(TWO_PARTS);
    expect(await staged()).to.eql([]);
  });

  it('shows no shared access signature in an error', async () => {
    const url = `${blobAt(object.key, object.proxy.port).url}?sv=2024-11-04&sig=SECRET`;
    const target = azureBlobTarget(new BlobClient(url));
    const error = await rejection(FencedWriter.open({ name: 'job', token: 5 }, target));
    expect(error).to.include({ statusCode: 403 });
    expect(inspect(error, { depth: null }) + JSON.stringify(error)).not.to.include('SECRET');
  });

  it('names what is wrong with its argument', async () => {
    for (const wrong of [undefined, 'blob', server.connect()]) {
      expect(() => azureBlobTarget(wrong as never)).to.throw(TypeError, /takes a BlobClient/);
    }
    object.proxy.on(/./, () => ({
      status: 404,
      headers: { 'x-ms-error-code': 'ContainerNotFound' },
    }));
    expect(inspect(await rejection(object.openByProxy(5)))).to.include('ContainerNotFound');
  });
});
