// A transaction as bytes, by the field numbers of etcd's rpc.proto. Going by way of the objects
// that a general codec takes would cost more than all the rest of a lock cycle.
import { util, Writer, type Long } from 'protobufjs/minimal';
import type { Compare, Op, Put, Read, Txn } from '../store';
import { bytes, number } from './tags';

const LESS = 2;
const [CREATE, MOD] = [1, 2];
const [ASCEND, DESCEND] = [1, 2];
const BY_CREATE = 2;

/** The puts of a transaction share a lease, whose id is slow to parse. */
let lastLease: { id: string; parsed: Long } | undefined;

function writeCompare(out: Writer, { key, end, revision, is, value }: Compare): void {
  if (is === '<') out.uint32(number(1)).uint32(LESS);
  out.uint32(number(2)).uint32(revision === 'create' ? CREATE : MOD);
  out.uint32(bytes(3)).string(key);
  out.uint32(number(revision === 'create' ? 5 : 6)).int64(value);
  if (end !== undefined) out.uint32(bytes(64)).string(end);
}

function writeRead(out: Writer, { key, end, limit, order, maxCreateRevision }: Read): void {
  out.uint32(bytes(1)).string(key);
  if (end !== undefined) out.uint32(bytes(2)).string(end);
  if (limit) out.uint32(number(3)).int64(limit);
  if (order) {
    out.uint32(number(5)).uint32(order === 'oldest' ? ASCEND : DESCEND);
    out.uint32(number(6)).uint32(BY_CREATE);
  }
  if (maxCreateRevision) out.uint32(number(13)).int64(maxCreateRevision);
}

function writePut(out: Writer, { key, value, lease }: Put): void {
  out.uint32(bytes(1)).string(key).uint32(bytes(2));
  if (typeof value === 'string') out.string(value);
  else out.bytes(value);
  if (lease === undefined) return;
  if (lease !== lastLease?.id)
    lastLease = { id: lease, parsed: util.LongBits.from(lease).toLong() };
  out.uint32(number(3)).int64(lastLease.parsed);
}

const OP_TAGS = { read: bytes(1), put: bytes(2), delete: bytes(3), txn: bytes(4) };

function writeOp(out: Writer, op: Op): void {
  out.uint32(OP_TAGS[op.op]).fork();
  if (op.op === 'read') writeRead(out, op);
  else if (op.op === 'put') writePut(out, op);
  else if (op.op === 'delete') out.uint32(bytes(1)).string(op.key);
  else writeTxn(out, op);
  out.ldelim();
}

function writeEach<T>(
  out: Writer,
  tag: number,
  items: readonly T[],
  write: (out: Writer, item: T) => void,
): void {
  for (const item of items) {
    write(out.uint32(tag).fork(), item);
    out.ldelim();
  }
}

function writeTxn(out: Writer, { when, success, failure }: Txn): void {
  writeEach(out, bytes(1), when, writeCompare);
  writeEach(out, bytes(2), success, writeOp);
  writeEach(out, bytes(3), failure, writeOp);
}

export function encodeTxn(txn: Txn): Buffer {
  const out = Writer.create();
  writeTxn(out, txn);
  return out.finish() as Buffer;
}
