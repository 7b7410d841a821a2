// The reply to a transaction from its bytes, by the field numbers of etcd's rpc.proto and kv.proto.
import { bytes, number, Reader } from './protobuf';
import type { Result, KeyValue, TxnResult } from './store';

const EMPTY: Result = { rows: [], deleted: 0, succeeded: true, results: [] };
const DELETED: Result = { ...EMPTY, deleted: 1 };

/** The number in one field of a message, which is zero where the field is left out. */
function readField(input: Reader, wanted: number): number {
  let value = 0;
  for (const end = input.enter(); input.at < end;) {
    const tag = input.number();
    if (tag === wanted) value = input.number();
    else input.skip(tag);
  }
  return value;
}

function readRow(input: Reader): KeyValue {
  const row = { key: '', value: '', createRevision: 0, modRevision: 0, lease: '0' };
  for (const end = input.enter(); input.at < end;) {
    const tag = input.number();
    if (tag === bytes(1)) row.key = input.text();
    else if (tag === number(2)) row.createRevision = input.number();
    else if (tag === number(3)) row.modRevision = input.number();
    else if (tag === bytes(5)) row.value = input.text();
    else if (tag === number(6)) row.lease = input.int64();
    else input.skip(tag);
  }
  return row;
}

function readRange(input: Reader): Result {
  let rows: KeyValue[] | undefined;
  for (const end = input.enter(); input.at < end;) {
    const tag = input.number();
    if (tag === bytes(2)) (rows ??= []).push(readRow(input));
    else input.skip(tag);
  }
  return rows ? { ...EMPTY, rows } : EMPTY;
}

function readOp(input: Reader): Result {
  const end = input.enter();
  const tag = input.at < end ? input.number() : 0;
  let result = EMPTY;
  if (tag === bytes(1)) result = readRange(input);
  else if (tag === bytes(3) && readField(input, number(2)) > 0) result = DELETED;
  else if (tag === bytes(4)) result = readTxn(input, input.enter());
  input.at = end;
  return result;
}

function readTxn(input: Reader, end: number): TxnResult {
  const txn = {
    rows: EMPTY.rows,
    deleted: 0,
    succeeded: false,
    results: [] as Result[],
    revision: 0,
    term: 0,
  };
  while (input.at < end) {
    const tag = input.number();
    if (tag === bytes(1)) {
      const header = input.at;
      txn.revision = readField(input, number(3));
      input.at = header;
      txn.term = readField(input, number(4));
    } else if (tag === number(2)) txn.succeeded = input.number() > 0;
    else if (tag === bytes(3)) txn.results.push(readOp(input));
    else input.skip(tag);
  }
  return txn;
}

export function decodeTxn(reply: Buffer): TxnResult {
  return readTxn(new Reader(reply), reply.length);
}
