import { expect } from 'chai';
import fc from 'fast-check';
import { systemClock } from '../../lib/clock';
import { under } from '../../lib/queue/keys';
import { EtcdStore } from '../../lib/store/etcd-store';
import type { Compare, Op, Store, Txn, WatchRequest } from '../../lib/store/store';
import { Database } from '../../lib/testing/memory/database';
import { MemoryStore } from '../../lib/testing/memory/store';
import { rejection, until, useEtcd } from '../support';
import { play, scripts } from './scripts';

const MS = 20_000;
const all = (...success: Op[]): Txn => ({ when: [], success, failure: [] });
const nested = (txn: Txn): Op => ({ op: 'txn', ...txn });
const put = (key: string, lease?: string): Op => ({ op: 'put', key, value: 'v', lease });
const remove = (key: string): Op => ({ op: 'delete', key });
const inMemory = () => new MemoryStore(new Database(systemClock.now));

let prefixes = 0;

function keepsTheContract(open: () => Store): void {
  let store: Store;
  let dir: string;
  beforeEach(() => {
    store = open();
    dir = `contract-${++prefixes}/`;
  });
  afterEach(() => store.close());

  const run = (...ops: Op[]) => store.txn(all(...ops), MS);
  const rows = async () => (await run({ op: 'read', ...under(dir) })).results[0]!.kvs;
  const failureOf = async (call: Promise<unknown>) => (await rejection(call)).failure;

  async function watch(request: WatchRequest) {
    const hints: [number, string?][] = [];
    const stop = store.watch(request, (revision, key) => void hints.push([revision, key]));
    expect(hints).to.deep.equal([]);
    await until(() => hints.length > 0);
    return { hints, stop };
  }

  it('gives the writes of a transaction one revision, and one without writes none', async () => {
    const { revision } = await run(put(`${dir}a`), put(`${dir}b`));
    expect((await rows()).map((row) => row.createRevision)).to.deep.equal([revision, revision]);
    expect(await run(remove(`${dir}c`), nested(all()))).to.include({ revision });
    await run(put(`${dir}a`));
    expect((await rows())[0]).to.include({ createRevision: revision, modRevision: revision + 1 });
  });

  it('decides every compare before any write, and lets a read see earlier writes', async () => {
    const empty: Compare = { ...under(dir), revision: 'create', is: '=', value: 0 };
    const ifEmpty = (op: Op) => nested({ when: [empty], success: [op], failure: [] });
    const read: Op = { op: 'read', ...under(dir) };
    const { results } = await run(ifEmpty(put(`${dir}a`)), ifEmpty(put(`${dir}b`)), read);
    expect(results.map(({ succeeded }) => succeeded)).to.deep.equal([true, true, true]);
    expect(results[2]!.kvs).to.have.length(2);
  });

  it('refuses a key that is written twice, even in a branch that is not taken', async () => {
    const txn = { ...all(), failure: [put(dir), remove(dir)] };
    expect(await failureOf(store.txn(txn, MS))).to.equal('invalid');
  });

  it('takes 128 operations, of which a nested transaction gets what is left', async () => {
    const puts = (count: number) => Array.from({ length: count }, (_, n) => put(dir + n));
    await run(...puts(128));
    await run(nested(all(...puts(127))));
    expect(await failureOf(run(...puts(129)))).to.equal('too-large');
    expect(await failureOf(run(nested(all(...puts(128)))))).to.equal('too-large');
  });

  it('refuses a request of more than 1.5 MiB', async () => {
    const sized = (bytes: number) => run({ op: 'put', key: dir, value: Buffer.alloc(bytes) });
    await sized(1_500_000);
    expect(await failureOf(sized(1_600_000))).to.equal('too-large');
  });

  it('raises a TTL to two seconds, and lists the keys of a lease', async () => {
    expect(await store.grant(1, MS)).to.include({ ttlSeconds: 2 });
    const { id } = await store.grant(600, MS);
    await run(put(`${dir}a`, id), put(`${dir}b`, id));
    await run(put(`${dir}b`));
    expect((await store.keepAlive(id, MS))!.term)
      .to.equal((await run()).term)
      .and.be.above(0);
    const state = await store.describe(id, MS);
    expect(state).to.deep.include({ ttlSeconds: 600, keys: [`${dir}a`] });
    expect(state!.remainingSeconds).to.be.within(500, 600);
  });

  it('revokes a lease with its keys in one revision, and then knows nothing of it', async () => {
    const { id } = await store.grant(600, MS);
    const { revision } = await run(put(`${dir}a`, id), put(`${dir}b`, id), put(`${dir}c`));
    await store.revoke(id, MS);
    await store.revoke(id, MS);
    expect(await run(nested(all()))).to.include({ revision: revision + 1 });
    expect(await store.keepAlive(id, MS)).to.equal(undefined);
    expect(await store.describe(id, MS)).to.equal(undefined);
    expect(await failureOf(run(remove(`${dir}c`), put(`${dir}a`, id)))).to.equal('lease-gone');
    expect((await rows()).map(({ key }) => key)).to.deep.equal([`${dir}c`]);
  });

  it('deletes the keys of a lease that runs out, and no sooner', async () => {
    const sentAt = performance.now();
    await run(put(`${dir}a`, (await store.grant(3, MS)).id));
    await until(async () => (await rows()).length === 0, { intervalMs: 100 });
    expect(performance.now() - sentAt).to.be.at.least(3000);
  });

  it('hints when a watch starts, at each delete, and at puts only where asked', async () => {
    const { revision } = await run(put(`${dir}a`));
    const one = await watch({ key: `${dir}a` });
    const every = await watch({ ...under(dir), puts: true });
    await run(put(`${dir}a`), put(`${dir}b`));
    await run(remove(`${dir}a`));
    await until(() => one.hints.length === 2 && every.hints.length === 4);
    one.stop();
    await run(put(`${dir}a`));
    await run(remove(`${dir}a`));
    await until(() => every.hints.length === 6);
    every.stop();
    expect(one.hints).to.deep.equal([
      [revision, undefined],
      [revision + 2, `${dir}a`],
    ]);
    expect(every.hints.map(([at]) => at - revision)).to.deep.equal([0, 1, 1, 2, 3, 4]);
  });

  it('refuses calls once it is closed', async () => {
    await rows();
    store.close();
    expect(await failureOf(rows())).to.equal('closed');
  });
}

describe('the store', () => {
  const etcd = useEtcd();
  describe('on etcd', () => keepsTheContract(() => new EtcdStore(etcd.options)));
  describe('in memory', () => keepsTheContract(inMemory));

  it('answers random transactions in memory just as etcd does', async () => {
    const real = new EtcdStore(etcd.options);
    const seen = new Set<unknown>();
    const agree = fc.asyncProperty(scripts, async (script) => {
      const dir = `random-${++prefixes}/`;
      const expected = await play(real, dir, script);
      expect(await play(inMemory(), dir, script)).to.deep.equal(expected);
      for (const answer of expected)
        seen.add(typeof answer === 'string' ? answer : answer.succeeded);
    });
    await fc.assert(agree, { seed: 1, numRuns: 100 }).finally(() => real.close());
    expect([...seen]).to.have.members([true, false, 'invalid', 'lease-gone']);
  });
});
