// The reply to a transaction from its bytes, by the field numbers of etcd's rpc.proto and kv.proto.
import { Reader, type Long } from 'protobufjs/minimal';
import type { KeyValue, Result, TxnResult } from '../store';
import { bytes, number } from './tags';

/** What etcd says of itself in each reply. */
export interface Header {
  readonly clusterId: string;
  readonly revision: number;
  readonly term: number;
}

export type TxnReply = TxnResult & Header;

const EMPTY: Result = { kvs: [], deleted: 0, succeeded: true, results: [] };
const DELETED: Result = { ...EMPTY, deleted: 1 };

/** Writing 64 bits in decimal is slow, and the same id comes again and again. */
function decimalWithMemory(): (id: Long) => string {
  let last = { low: 0, high: 0, text: '0' };
  return ({ low, high, unsigned }) => {
    if (low === last.low && high === last.high) return last.text;
    const bits = (BigInt(high >>> 0) << 32n) | BigInt(low >>> 0);
    last = { low, high, text: String(unsigned ? bits : BigInt.asIntN(64, bits)) };
    return last.text;
  };
}
const [leaseId, clusterId] = [decimalWithMemory(), decimalWithMemory()];

function readNumber(input: Reader): number {
  const { low, high } = input.int64();
  return high * 2 ** 32 + (low >>> 0);
}

/** Reads the length of a nested message, and returns where it ends. */
function enter(input: Reader): number {
  const end = input.uint32() + input.pos;
  if (end > input.len) throw new RangeError('The reply ends too early.');
  return end;
}

const skip = (input: Reader, tag: number) => input.skipType(tag & 7);

function readKeyValue(input: Reader): KeyValue {
  const row = { key: '', value: '', createRevision: 0, modRevision: 0, lease: '0' };
  for (const end = enter(input); input.pos < end;) {
    const tag = input.uint32();
    if (tag === bytes(1)) row.key = input.string();
    else if (tag === number(2)) row.createRevision = readNumber(input);
    else if (tag === number(3)) row.modRevision = readNumber(input);
    else if (tag === bytes(5)) row.value = input.string();
    else if (tag === number(6)) row.lease = leaseId(input.int64());
    else skip(input, tag);
  }
  return row;
}

function readRange(input: Reader): Result {
  let kvs: KeyValue[] | undefined;
  for (const end = enter(input); input.pos < end;) {
    const tag = input.uint32();
    if (tag === bytes(2)) (kvs ??= []).push(readKeyValue(input));
    else skip(input, tag);
  }
  return kvs ? { ...EMPTY, kvs } : EMPTY;
}

function readDelete(input: Reader): Result {
  for (const end = enter(input); input.pos < end;) {
    const tag = input.uint32();
    if (tag === number(2)) return input.bool() ? DELETED : EMPTY;
    skip(input, tag);
  }
  return EMPTY;
}

function readOp(input: Reader): Result {
  const end = enter(input);
  const tag = input.pos < end ? input.uint32() : 0;
  let result = EMPTY;
  if (tag === bytes(1)) result = readRange(input);
  else if (tag === bytes(3)) result = readDelete(input);
  else if (tag === bytes(4)) result = readTxn(input, enter(input));
  input.pos = end;
  return result;
}

function readHeader(input: Reader, into: { -readonly [Field in keyof Header]: Header[Field] }) {
  for (const end = enter(input); input.pos < end;) {
    const tag = input.uint32();
    if (tag === number(1)) into.clusterId = clusterId(input.uint64());
    else if (tag === number(3)) into.revision = readNumber(input);
    else if (tag === number(4)) into.term = readNumber(input);
    else skip(input, tag);
  }
}

function readTxn(input: Reader, end: number): TxnReply {
  const txn = {
    kvs: EMPTY.kvs,
    deleted: 0,
    succeeded: false,
    results: [] as Result[],
    clusterId: '0',
    revision: 0,
    term: 0,
  };
  while (input.pos < end) {
    const tag = input.uint32();
    if (tag === bytes(1)) readHeader(input, txn);
    else if (tag === number(2)) txn.succeeded = input.bool();
    else if (tag === bytes(3)) txn.results.push(readOp(input));
    else skip(input, tag);
  }
  return txn;
}

export function decodeTxn(reply: Buffer): TxnReply {
  return readTxn(Reader.create(reply), reply.length);
}
