import { randomBytes } from 'node:crypto';
import { inspect } from 'node:util';
import { expect } from 'chai';
import { FencedError, WriteUnknownError } from '../../../lib/errors';
import type { ObjectTarget } from '../../../lib/fencing/cas/objects';
import { PART_BYTES } from '../../../lib/fencing/cas/parts';
import type { Content } from '../../../lib/fencing/content';
import { FencedWriter } from '../../../lib/fencing/writer';
import type { Streaming, Trial } from '../../../lib/testing/contract/harness';
import { rejection } from '../../support';
import { keepsTheContract } from '../../support/contract';
import { type Fault, type HttpProxy, startHttpProxy } from '../../support/http-proxy';

export interface ObjectStore extends Pick<Streaming<Content>, 'size' | 'leftovers'> {
  readonly server: { readonly port: number };
  /** A target on a new client, of the server or of a proxy at `port`. */
  target(key: string, port?: number): ObjectTarget;
  /** The request that commits content too long for one part. */
  readonly longCommit: RegExp;
  /** How many such requests come before it, where the content has two parts. */
  readonly beforeLongCommit?: number;
}

export const CHANGE = /^(PUT|POST|PATCH) /;
export const TWO_PARTS = randomBytes(PART_BYTES + 1);

/** A new key and a new proxy for each test of the enclosing `describe`. */
export function useObject(store: ObjectStore) {
  const object = {
    key: '',
    proxy: undefined as unknown as HttpProxy,
    open: (token: number) => FencedWriter.open({ name: 'job', token }, store.target(object.key)),
    openByProxy: (token: number) =>
      FencedWriter.open({ name: 'job', token }, store.target(object.key, object.proxy.port)),
    read: () => store.target(object.key).read(),
    text: async () => (await object.read())?.toString(),
    /** The methods of the requests that the proxy sees during `act`. */
    async methodsOf(act: () => Promise<unknown>) {
      const before = object.proxy.requests.length;
      await act();
      return object.proxy.requests.slice(before).map((line) => line.split(' ')[0]);
    },
  };
  beforeEach(async () => {
    object.key = `k${randomBytes(6).toString('hex')}`;
    object.proxy = await startHttpProxy(store.server.port);
  });
  afterEach(() => object.proxy.stop());
  return object;
}

/** The contract, and what every object store does beyond it. */
export function behavesAsAnObjectStore(store: ObjectStore, object: ReturnType<typeof useObject>) {
  async function writeWith(trial: Trial<Content>, fault: Fault) {
    const writer = await trial.open(store.target(trial.place, object.proxy.port));
    object.proxy.on(CHANGE, fault);
    return writer.write(trial.value);
  }

  function onLongCommit(fault: Fault) {
    object.proxy.on(store.longCommit, ({ forward }) => forward(), store.beforeLongCommit ?? 0);
    object.proxy.on(store.longCommit, fault);
  }

  keepsTheContract<Content>({
    holds: 'one value',
    target: (place) => store.target(place),
    input: (_place, value) => value,
    read: async (place) => (await store.target(place).read())?.toString(),
    writePaused: (trial) => writeWith(trial, ({ forward }) => trial.pause().then(forward)),
    writeLosingReply: (trial) =>
      writeWith(trial, ({ forward }) =>
        forward()
          .then(trial.pause)
          .then(() => 'cut'),
      ),
    streaming: { ...store, bytes: 64 * 2 ** 20, input: (stream) => stream },
  });

  it('gives back any bytes, on both sides of each change of method', async () => {
    expect(await object.read()).to.equal(undefined);
    const writer = await object.open(5);
    for (const length of [0, 1, 2 ** 16, 2 ** 16 + 1, PART_BYTES, PART_BYTES + 1, 0]) {
      const content = TWO_PARTS.subarray(0, length);
      await writer.write(content);
      expect((await object.read())?.equals(content), `${length} bytes`).to.equal(true);
    }
    expect(await store.leftovers(object.key)).to.eql([]);
  });

  it('still has no value after several holders have only opened it', async () => {
    await object.open(5);
    await object.open(7);
    expect(await object.read()).to.equal(undefined);
  });

  it('takes a key with spaces, quotes and the signs of a URL as it is', async () => {
    const keys = ['a b', 'A b', 'a+b', `é"'<&>?x=1#`].map((end) => `${object.key}/${end}`);
    for (const key of keys) {
      await (await FencedWriter.open({ name: key, token: 5 }, store.target(key))).write(key);
    }
    for (const key of keys) expect(`${await store.target(key).read()}`).to.equal(key);
  });

  it('writes short content with one request', async () => {
    const writer = await object.openByProxy(5);
    await writer.write('one');
    expect(await object.methodsOf(() => writer.write('two'))).to.have.length(1);
  });

  it('refuses long content that is overtaken just before its commit', async () => {
    const writer = await object.openByProxy(5);
    await writer.write('before');
    onLongCommit(({ forward }) => object.open(7).then(forward));
    expect(await rejection(writer.write(TWO_PARTS))).to.be.instanceOf(FencedError);
    expect(await object.text()).to.equal('before');
    expect(await store.leftovers(object.key)).to.eql([]);
  });

  it('knows that long content is stored when the reply to its commit is lost', async () => {
    const writer = await object.openByProxy(5);
    onLongCommit(({ forward }) => forward().then(() => 'cut'));
    await writer.write(TWO_PARTS);
    expect((await object.read())?.equals(TWO_PARTS)).to.equal(true);
  });

  it('uploads no long content for a writer that is already fenced', async () => {
    const writer = await object.openByProxy(5);
    await writer.write('before');
    await object.open(7);
    const methods = await object.methodsOf(async () => {
      expect(await rejection(writer.write(TWO_PARTS))).to.be.instanceOf(FencedError);
    });
    expect(methods).to.have.length(1);
  });

  it('opens when the reply to its raise is lost', async () => {
    await object.open(5);
    object.proxy.on(CHANGE, ({ forward }) => forward().then(() => 'cut'));
    await (await object.openByProxy(7)).write('after');
    expect(await object.text()).to.equal('after');
  });

  for (const content of [Buffer.from('short'), TWO_PARTS]) {
    it(`calls a write of ${content.length} bytes unknown when access ends with its reply lost`, async () => {
      const writer = await object.openByProxy(5);
      const fault: Fault = async ({ forward }) => {
        await forward();
        object.proxy.on(/./, () => ({ status: 403 }), Infinity);
        return 'cut' as const;
      };
      if (content === TWO_PARTS) onLongCommit(fault);
      else object.proxy.on(CHANGE, fault);
      expect(await rejection(writer.write(content))).to.be.instanceOf(WriteUnknownError);
      expect((await object.read())?.equals(content)).to.equal(true);
    });
  }

  for (const status of [400, 403]) {
    it(`passes on a write's rejection with status ${status} at once, and stays usable`, async () => {
      const writer = await object.openByProxy(5);
      object.proxy.on(CHANGE, () => ({ status }));
      expect(await rejection(writer.write('bad'))).not.to.be.instanceOf(WriteUnknownError);
      expect(await object.read()).to.equal(undefined);
      await writer.write('next');
      expect(await object.text()).to.equal('next');
    });
  }

  it('does not take a denied read for a missing object', async () => {
    object.proxy.on(/^(GET|HEAD) /, () => ({ status: 403 }), Infinity);
    await rejection(store.target(object.key, object.proxy.port).read());
    await rejection(object.openByProxy(5));
    expect(object.proxy.requests.filter((line) => CHANGE.test(line))).to.eql([]);
  });

  it('keeps the value when given something other than content', async () => {
    const writer = await object.open(5);
    await writer.write('kept');
    expect(await rejection(writer.write({ a: 1 } as never))).to.be.instanceOf(TypeError);
    expect(await object.text()).to.equal('kept');
  });

  it('shows nothing of its client when it is logged', () => {
    const shown = inspect(store.target(object.key), { depth: null, breakLength: Infinity });
    expect(shown).to.equal(
      '{ open: [AsyncFunction: open], takesStreams: true, read: [Function: read] }',
    );
  });
}
