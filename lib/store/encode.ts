// A transaction as bytes, by the field numbers of etcd's rpc.proto.
import { bytes, encodeInt64, number, Writer } from './protobuf';
import type { Compare, Op, Put, Read, Txn } from './store';

const LESS = 2;
const [CREATE, MOD] = [1, 2];
const [ASCEND, DESCEND] = [1, 2];
const BY_CREATE = 2;

/** The puts of a transaction share a lease, whose id is slow to parse. */
let lastLease = { id: '0', encoded: encodeInt64('0') };

function writeCompare(out: Writer, { key, end, revision, is, value }: Compare): void {
  if (is === '<') out.number(number(1), LESS);
  out.number(number(2), revision === 'create' ? CREATE : MOD);
  out.bytes(bytes(3), key);
  out.number(number(revision === 'create' ? 5 : 6), value);
  if (end !== undefined) out.bytes(bytes(64), end);
}

function writeRead(
  out: Writer,
  { key, end, limit, order, maxCreateRevision: createdBy }: Read,
): void {
  out.bytes(bytes(1), key);
  if (end !== undefined) out.bytes(bytes(2), end);
  if (limit) out.number(number(3), limit);
  if (order) {
    out.number(number(5), order === 'oldest' ? ASCEND : DESCEND);
    out.number(number(6), BY_CREATE);
  }
  if (createdBy) out.number(number(13), createdBy);
}

function writePut(out: Writer, { key, value, lease }: Put): void {
  out.bytes(bytes(1), key);
  out.bytes(bytes(2), value);
  if (lease === undefined) return;
  if (lease !== lastLease.id) lastLease = { id: lease, encoded: encodeInt64(lease) };
  out.int64(number(3), lastLease.encoded);
}

const OP_TAGS = { read: bytes(1), put: bytes(2), delete: bytes(3), txn: bytes(4) };

function writeOp(out: Writer, op: Op): void {
  const start = out.begin(OP_TAGS[op.op]);
  if (op.op === 'read') writeRead(out, op);
  else if (op.op === 'put') writePut(out, op);
  else if (op.op === 'delete') out.bytes(bytes(1), op.key);
  else writeTxn(out, op);
  out.end(start);
}

function writeEach<T>(
  out: Writer,
  tag: number,
  items: readonly T[],
  write: (out: Writer, item: T) => void,
): void {
  for (const item of items) {
    const start = out.begin(tag);
    write(out, item);
    out.end(start);
  }
}

function writeTxn(out: Writer, { when, success, failure }: Txn): void {
  writeEach(out, bytes(1), when, writeCompare);
  writeEach(out, bytes(2), success, writeOp);
  writeEach(out, bytes(3), failure, writeOp);
}

export function encodeTxn(txn: Txn): Buffer {
  const out = new Writer();
  writeTxn(out, txn);
  return out.finish();
}
