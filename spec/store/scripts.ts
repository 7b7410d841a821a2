import fc from 'fast-check';
import type { Op, Result, KeyRange, Store, StoreError, Txn } from '../../lib/store/store';

const MS = 20_000;

/**
 * The last two sort one way in UTF-8, and the other way in UTF-16. With more than six keys, etcd's
 * order among those of one revision would depend on its version of Go.
 */
const key = fc.constantFrom('a', 'a/1', 'a0', 'é', '\ue000', '😀');
const maybe = <T>(value: fc.Arbitrary<T>) => fc.option(value, { nil: undefined, freq: 2 });
const few = <T>(value: fc.Arbitrary<T>, maxLength: number) => fc.array(value, { maxLength });
const span = { key, end: maybe(key) };
const is = <T extends string>(op: T) => fc.constant(op);

const compare = fc.record({
  ...span,
  revision: fc.constantFrom('create', 'mod'),
  is: fc.constantFrom('=', '<'),
  value: fc.nat(6),
});
const put = fc.record({
  op: is('put'),
  key,
  value: fc.constantFrom('', 'x', 'ü'),
  lease: maybe(fc.constantFrom('first', 'second')),
});
const read = fc.record({
  op: is('read'),
  ...span,
  order: maybe(fc.constantFrom('oldest', 'newest')),
  createdBy: maybe(fc.nat(6)),
  limit: maybe(fc.nat(3)),
});
const plain = fc.oneof(put, put, read, read, fc.record({ op: is('delete'), key }));
const branches = (op: fc.Arbitrary<Op>, length: number) => ({
  when: few(compare, 2),
  success: few(op, length),
  failure: few(op, length),
});
const txn = fc.record(
  branches(fc.oneof(plain, plain, plain, fc.record({ op: is('txn'), ...branches(plain, 2) })), 3),
);

/** Transactions and revocations. Revisions count from the script's start, and leases go by name. */
export const scripts = fc.array(
  fc.oneof(
    { arbitrary: txn, weight: 12 },
    { arbitrary: fc.constantFrom('first', 'second'), weight: 1 },
  ),
  { minLength: 10, maxLength: 20 },
);

/** Runs a script under `dir`, and gives each answer in the script's own terms. */
export async function play(store: Store, dir: string, script: readonly (Txn | string)[]) {
  const ids = new Map<string | undefined, string>();
  for (const name of ['first', 'second']) ids.set(name, (await store.grant(600, MS)).id);
  const start = (await store.txn({ when: [], success: [], failure: [] }, MS)).revision;

  const absolute = (revision = 0) => revision && revision + start;
  const place = ({ key, end }: KeyRange) => ({ key: dir + key, end: end && dir + end });
  const bindOp = (op: Op): Op => {
    if (op.op === 'txn') return { op: 'txn', ...bind(op) };
    if (op.op === 'read')
      return { ...op, ...place(op), maxCreateRevision: absolute(op.maxCreateRevision) };
    return { ...op, key: dir + op.key, ...(op.op === 'put' && { lease: ids.get(op.lease) }) };
  };
  const bind = ({ when, success, failure }: Txn): Txn => ({
    when: when.map((each) => ({ ...each, ...place(each), value: absolute(each.value) })),
    success: success.map(bindOp),
    failure: failure.map(bindOp),
  });
  const unbind = ({ kvs: rows, deleted, succeeded, results }: Result): Result => ({
    kvs: rows.map(({ key, value, createRevision, modRevision, lease }) => ({
      key,
      value,
      createRevision: createRevision - start,
      modRevision: modRevision - start,
      lease: [...ids].find(([, id]) => id === lease)?.[0] ?? lease,
    })),
    deleted,
    succeeded,
    results: results.map(unbind),
  });

  const answers = [];
  const readAll: Op = { op: 'read', key: '', end: '\u{10ffff}' };
  for (const step of [...script, { when: [], success: [readAll], failure: [] }]) {
    if (typeof step === 'string') {
      await store.revoke(ids.get(step)!, MS);
      continue;
    }
    answers.push(
      await store.txn(bind(step), MS).then(
        (result) => ({ ...unbind(result), revision: result.revision - start }),
        (error: StoreError) => error.failure,
      ),
    );
  }
  return answers;
}
