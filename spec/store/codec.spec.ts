import { loadSync, type ServiceDefinition } from '@grpc/proto-loader';
import { expect } from 'chai';
import fc from 'fast-check';
import { decodeTxn } from '../../lib/store/grpc/decode';
import { encodeTxn } from '../../lib/store/grpc/encode';
import type { Op, Txn } from '../../lib/store/store';

const proto = loadSync(require.resolve('etcd3/proto/rpc.proto'), {
  keepCase: true,
  longs: String,
  enums: String,
  arrays: true,
  oneofs: true,
});
const reference = (proto['etcdserverpb.KV'] as ServiceDefinition).Txn!;

// Lengths on both sides of each size that a length can take.
const text = fc.oneof(
  fc.string({ unit: 'binary', minLength: 1 }),
  fc.integer({ min: 100, max: 140 }).map((length) => 'é'.repeat(length >> 1) + 'x'),
  fc.integer({ min: 16_360, max: 16_390 }).map((length) => 'x'.repeat(length)),
);
const maybe = <T>(value: fc.Arbitrary<T>) => fc.option(value, { nil: undefined });
const few = <T>(value: fc.Arbitrary<T>) => fc.array(value, { maxLength: 3 });
const revision = fc.maxSafeNat().map((value) => value || 1);
const lease = fc.bigInt(-(2n ** 63n), 2n ** 63n - 1n).map(String);
const plain = { noNullPrototype: true };
const record = <T>(model: { [K in keyof T]: fc.Arbitrary<T[K]> }) => fc.record(model, plain);

const { txn } = fc.letrec<{ txn: Txn; op: Op }>((tie) => ({
  txn: record({
    when: few(
      record({
        key: text,
        end: maybe(text),
        revision: fc.constantFrom('create', 'mod'),
        is: fc.constantFrom('=', '<'),
        value: fc.maxSafeNat(),
      }),
    ),
    success: few(tie('op')),
    failure: few(tie('op')),
  }),
  op: fc.oneof(
    { maxDepth: 2 },
    record({ op: fc.constant('delete'), key: text }),
    record({ op: fc.constant('put'), key: text, value: text, lease: maybe(lease) }),
    record({
      op: fc.constant('read'),
      key: text,
      end: maybe(text),
      order: maybe(fc.constantFrom('oldest', 'newest')),
      maxCreateRevision: maybe(revision),
      limit: maybe(revision),
    }),
    tie('txn').map((nested) => ({ op: 'txn' as const, ...nested })),
  ),
}));

function opOf(message: any): Op {
  const { request } = message;
  const op = message[request];
  if (request === 'request_txn') return { op: 'txn', ...txnOf(op) };
  const key = String(op.key);
  if (request === 'request_delete_range') return { op: 'delete', key };
  if (request === 'request_put') return { op: 'put', key, value: `${op.value}`, lease: op.lease };
  const orders = { 'Create Ascend': 'oldest', 'Create Descend': 'newest' } as any;
  return {
    op: 'read',
    key,
    end: op.range_end?.toString(),
    order: orders[`${op.sort_target} ${op.sort_order}`],
    maxCreateRevision: op.max_create_revision && Number(op.max_create_revision),
    limit: op.limit && Number(op.limit),
  };
}

function txnOf({ compare, success, failure }: any): Txn {
  const when = compare.map(({ key, range_end, target, result = 'Equal', ...values }: any) => ({
    key: String(key),
    end: range_end?.toString(),
    revision: target.toLowerCase(),
    is: ({ Equal: '=', Less: '<' } as any)[result],
    value: Number(values[`${target.toLowerCase()}_revision`]),
  }));
  return { when, success: success.map(opOf), failure: failure.map(opOf) };
}

describe("the transaction codec, beside the one that etcd's .proto files give", () => {
  it('writes what that one reads as the same transaction', () => {
    const property = fc.property(txn, (sent) => {
      expect(txnOf(reference.requestDeserialize(encodeTxn(sent)))).to.deep.equal(sent);
    });
    fc.assert(property, { seed: 1, numRuns: 200 });
  });

  it('writes bytes that are not text as they are', () => {
    const value = Buffer.from(Array.from({ length: 3000 }, (_, index) => index));
    const bytes = encodeTxn({ when: [], success: [{ op: 'put', key: 'k', value }], failure: [] });
    const { success } = reference.requestDeserialize(bytes) as any;
    expect(success[0].request_put.value).to.deep.equal(value);
  });

  it('reads what that one writes', () => {
    const row = { key: text, value: text, createRevision: revision, modRevision: revision, lease };
    const property = fc.property(
      few(record(row)),
      revision,
      fc.boolean(),
      (rows, at, succeeded) => {
        const header = { cluster_id: String(2n ** 64n - 1n), revision: at, raft_term: 2 };
        const kvs = rows.map(({ key, value, createRevision, modRevision, lease }) => ({
          key: Buffer.from(key),
          value: Buffer.from(value),
          create_revision: createRevision,
          mod_revision: modRevision,
          version: 3,
          lease,
        }));
        const responses = [
          {
            response_txn: { succeeded, responses: [{ response_range: { header, kvs, count: 9 } }] },
          },
          { response_put: { header } },
          { response_delete_range: { header, deleted: 1 } },
          { response_delete_range: { header } },
        ];
        const reply = decodeTxn(reference.responseSerialize({ header, succeeded, responses }));
        expect(reply).to.include({
          revision: at,
          succeeded,
          term: 2,
          clusterId: header.cluster_id,
        });
        expect(reply.results.map(({ deleted }) => deleted)).to.deep.equal([0, 0, 1, 0]);
        expect(reply.results[0]).to.include({ succeeded });
        expect(reply.results[0]!.results[0]!.kvs).to.deep.equal(rows);
      },
    );
    fc.assert(property, { seed: 1, numRuns: 200 });
  });

  it('passes over fields that a later etcd may add, of every type', () => {
    const added = [
      [0x78, 0x81, 1],
      [0x79, ...Buffer.alloc(8, 0xff)],
      [0x7a, 2, 8, 8],
      [0x7d, ...Buffer.alloc(4, 0xff)],
    ];
    const known = reference.responseSerialize({ header: { revision: 7 }, succeeded: true });
    const reply = decodeTxn(Buffer.concat([Buffer.from(added.flat()), known]));
    expect(reply).to.include({ revision: 7, succeeded: true });
  });

  it('refuses a reply that is cut short', () => {
    const reply = reference.responseSerialize({ header: { revision: 300 } });
    expect(() => decodeTxn(reply.subarray(0, -1))).to.throw('ends too early');
  });
});
