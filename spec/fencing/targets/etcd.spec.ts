import { expect } from 'chai';
import { type EtcdChange, etcdTarget } from '../../../lib/fencing/targets/etcd';
import { FencedWriter } from '../../../lib/fencing/writer';
import { contextOf, LockClient } from '../../../lib/locks/client';
import { StoreError } from '../../../lib/store/store';
import { rejection, startProxy, useEtcd } from '../../support';
import { keepsTheContract } from '../../support/contract';

describe('etcdTarget', () => {
  const etcd = useEtcd();
  let client: LockClient;
  let name: string;
  let count = 0;

  const put = (key: string, value: string): EtcdChange[] => [{ put: key, value }];
  const read = async (key: string) => (await etcd.client.get(key).string()) ?? undefined;
  const open = (token = 5) => FencedWriter.open({ name, token }, etcdTarget(client));
  const noReply = () => Promise.reject(new StoreError('unanswered', 'no reply'));

  /** Has `fault` carry out the client's next transaction. */
  function interceptNext(fault: (send: () => Promise<any>) => Promise<any>): void {
    const { store } = contextOf(client).requester;
    const real = store.txn;
    store.txn = (txn) => {
      store.txn = real;
      return fault(() => store.txn(txn, 30_000));
    };
  }

  beforeEach(() => {
    client = new LockClient(etcd.options);
    name = `job-${++count}`;
  });
  const others: LockClient[] = [];
  afterEach(() => Promise.all([client, ...others.splice(0)].map((each) => each.close())));

  keepsTheContract<readonly EtcdChange[]>({
    holds: 'many values',
    target: () => etcdTarget(client),
    input: put,
    read,
    pruning: {
      target(place) {
        others.push(new LockClient({ ...etcd.options, prefix: `${place}/` }));
        return etcdTarget(others.at(-1)!);
      },
    },
    async writePaused({ place, value, open, pause }) {
      const writer = await open(etcdTarget(client));
      interceptNext((send) => pause().then(send));
      return writer.write(put(place, value));
    },
    async writeLosingReply({ place, value, open, pause }) {
      const proxy = await startProxy(etcd.hosts[0]!);
      try {
        await using distant = new LockClient({ hosts: proxy.host });
        const writer = await open(etcdTarget(distant));
        proxy.swallow('down');
        await Promise.all([writer.write(put(place, value)), pause().then(() => proxy.heal())]);
      } finally {
        await proxy.stop();
      }
    },
  });

  it('puts text and bytes, and deletes, in one revision and one request', async () => {
    const writer = await open();
    await writer.write(put('old', 'x'));
    interceptNext((send) => send().finally(() => interceptNext(() => expect.fail('A second.'))));
    const bytes = Buffer.from([0, 255]);
    await writer.write([{ put: 'a', value: 'é' }, { put: 'b', value: bytes }, { delete: 'old' }]);
    const { kvs } = await etcd.client.kv.range({
      key: Buffer.from('a'),
      range_end: Buffer.from('c'),
    });
    expect(kvs.map(({ value }) => value)).to.deep.equal([Buffer.from('é'), bytes]);
    expect(kvs[0]!.mod_revision).to.equal(kvs[1]!.mod_revision);
    expect(await read('old')).to.equal(undefined);
  });

  it('takes the largest write that it allows, under the most names', async () => {
    const names = Array.from({ length: 32 }, (_, index) => `${index}`.padEnd(1024, '/'));
    const writer = await FencedWriter.open({ name: names, token: 5 }, etcdTarget(client));
    const value = 'x'.repeat(Math.floor(2 ** 20 / 96) - 5);
    await writer.write(Array.from({ length: 96 }, (_, n) => ({ put: `max${n}`, value })));
    expect(await read('max95')).to.equal(value);
  });

  it('refuses a bad write whole, and says why', async () => {
    const writer = await open();
    const mistakes: [unknown[], string][] = [
      [put('locks/job/1', 'x'), 'prefix'],
      [[{ delete: `locks/%%/fence/${name}` }], 'prefix'],
      [[{ delete: name }], 'only once'],
      [put('', 'x'), 'empty'],
      [[{ put: 'k', value: 7 }], 'value'],
      [[{ put: 'k', value: 'x', lease: '1' }], 'lease'],
      [[{ put: 'k', delete: 'k' }], 'put'],
      [[null], 'object'],
      [put('k', 'x'.repeat(2 ** 20)), 'bytes'],
      [Array.from({ length: 96 }, (_, n) => ({ delete: `k${n}` })), '96'],
    ];
    for (const [changes, words] of mistakes) {
      const error = await rejection(writer.write([...put(name, 'x'), ...changes] as never));
      expect(error.message).to.include(words);
    }
    expect((await rejection(writer.write({ put: name } as never))).message).to.include('array');
    expect(await read(name)).to.equal(undefined);
  });

  it('reads the fence of format 1, and refuses one that it does not know', async () => {
    const key = `locks/%%/fence/${name}`;
    await etcd.client.put(key).value('{"format":1,"token":41,"changes":["x"]}');
    expect(await rejection(open(40))).to.include({ highest: 41 });
    await open(42);
    expect(await read(key)).to.match(/^{"format":1,"token":42,"changes":\["x","[\w-]{12}"\]}$/);
    await etcd.client.put(key).value('{"format":2,"token":1,"changes":[]}');
    expect((await rejection(open(43))).message).to.include('later release');
  });

  it('stops writing when its fence is deleted', async () => {
    const writer = await open();
    await etcd.client.delete().key(`locks/%%/fence/${name}`);
    expect((await rejection(writer.write(put(name, 'x')))).message).to.include('is gone');
    expect(await read(name)).to.equal(undefined);
  });

  describe('when a write goes unanswered', () => {
    const versionOf = async (key: string) => (await etcd.client.get(key).exec()).kvs[0]?.version;

    it('reports it done and applies it once, though a successor has opened since', async () => {
      const writer = await open();
      interceptNext((send) => send().then(() => open(7).then(noReply)));
      await writer.write(put(name, 'once'));
      expect(await versionOf(name)).to.equal('1');
    });

    it('reports it refused where a successor opened before it arrived', async () => {
      const writer = await open();
      interceptNext(() => open(7).then(noReply));
      expect(await rejection(writer.write(put(name, 'x')))).to.include({ code: 'FENCED' });
    });

    it('reports it unknown where too many writes have followed to tell', async () => {
      const [writer, other] = [await open(), await open()];
      interceptNext(async (send) => {
        await send();
        for (let n = 0; n < 16; n++) await other.write(put(name, 'later'));
        return noReply();
      });
      expect(await rejection(writer.write(put(name, 'x')))).to.include({ code: 'WRITE_UNKNOWN' });
      expect(await read(name)).to.equal('later');
    });

    it('reports it unknown if etcd stays silent, and it cannot land after the next', async () => {
      await client.close();
      client = new LockClient({ ...etcd.options, unavailableTimeoutMs: 2000 });
      const writer = await open();
      let arrive: () => Promise<unknown>;
      interceptNext((send) => new Promise(() => (arrive = send)));
      const error = await rejection(writer.write(put(name, 'delayed')));
      expect(error.code).to.equal('WRITE_UNKNOWN');
      await writer.write(put(name, 'next'));
      await arrive!();
      expect(await read(name)).to.equal('next');
    });

    it('calls it off for good, rather than resend it, once the hold is lost', async () => {
      const loss = new AbortController();
      const call = { signal: loss.signal, progress() {} };
      const write = await etcdTarget(client).open({ names: [name], token: 5 }, call);
      let arrive: () => Promise<unknown>;
      interceptNext((send) => ((arrive = send), loss.abort(), noReply()));
      expect(await rejection(write(put(name, 'x'), call))).to.equal(loss.signal.reason);
      await arrive!();
      expect(await read(name)).to.equal(undefined);
    });
  });

  describe('when etcd runs out of space', () => {
    const small = useEtcd({ flags: ['--quota-backend-bytes=2000000'] });

    it('reports as done exactly the writes that were applied', async () => {
      await using full = new LockClient(small.options);
      const writer = await FencedWriter.open({ name, token: 5 }, etcdTarget(full));
      let done = 0;
      const fill = async () => {
        for (; ; done++) await writer.write(put(`data/${done}`, 'x'.repeat(100_000)));
      };
      expect((await rejection(fill())).message).to.include('out of space');
      expect(await small.keys('data/')).to.have.length(done);
    });

    it('reports as done the write that was applied and refused at once', async () => {
      const writer = await open();
      const noSpace = () => Promise.reject(new StoreError('no-space', 'database space exceeded'));
      interceptNext((send) => send().then(noSpace));
      await writer.write(put(name, 'applied'));
      expect(await read(name)).to.equal('applied');
    });
  });
});
