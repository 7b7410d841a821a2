// The part of etcd's rpc.proto that the store uses. It is code and not a file to be read at run
// time, so that it survives a bundler. A spec holds it against the .proto files of etcd3.
import { makeClientConstructor, type MethodDefinition } from '@grpc/grpc-js';
import { Field, Root, Type } from 'protobufjs/light';
import { decodeTxn } from './decode';

type Fields = Record<string, readonly [id: number, type: string, rule?: 'repeated']>;

const header = [1, 'ResponseHeader'] as const;

export const MESSAGES: Record<string, Fields> = {
  ResponseHeader: {
    cluster_id: [1, 'uint64'],
    member_id: [2, 'uint64'],
    revision: [3, 'int64'],
    raft_term: [4, 'uint64'],
  },
  RangeRequest: { key: [1, 'bytes'], count_only: [9, 'bool'] },
  RangeResponse: { header },
  LeaseGrantRequest: { TTL: [1, 'int64'] },
  LeaseGrantResponse: { header, ID: [2, 'int64'], TTL: [3, 'int64'] },
  LeaseRevokeRequest: { ID: [1, 'int64'] },
  LeaseRevokeResponse: { header },
  LeaseKeepAliveRequest: { ID: [1, 'int64'] },
  LeaseKeepAliveResponse: { header, TTL: [3, 'int64'] },
  LeaseTimeToLiveRequest: { ID: [1, 'int64'], keys: [2, 'bool'] },
  LeaseTimeToLiveResponse: {
    header,
    TTL: [3, 'int64'],
    grantedTTL: [4, 'int64'],
    keys: [5, 'bytes', 'repeated'],
  },
  WatchRequest: {
    create_request: [1, 'WatchCreateRequest'],
    cancel_request: [2, 'WatchCancelRequest'],
  },
  WatchCreateRequest: {
    key: [1, 'bytes'],
    range_end: [2, 'bytes'],
    filters: [5, 'int32', 'repeated'],
    watch_id: [7, 'int64'],
  },
  WatchCancelRequest: { watch_id: [1, 'int64'] },
  WatchResponse: {
    header,
    watch_id: [2, 'int64'],
    created: [3, 'bool'],
    canceled: [4, 'bool'],
    cancel_reason: [6, 'string'],
    events: [11, 'Event', 'repeated'],
  },
  Event: { kv: [2, 'KeyValue'] },
  KeyValue: { key: [1, 'bytes'], mod_revision: [3, 'int64'] },
  AuthenticateRequest: { name: [1, 'string'], password: [2, 'string'] },
  AuthenticateResponse: { header, token: [2, 'string'] },
  StatusRequest: {},
  StatusResponse: { header, version: [2, 'string'], leader: [4, 'uint64'] },
  MemberListRequest: {},
  MemberListResponse: { header, members: [2, 'Member', 'repeated'] },
  Member: { ID: [1, 'uint64'], isLearner: [5, 'bool'] },
};

const root = new Root();
for (const [name, fields] of Object.entries(MESSAGES)) {
  const type = new Type(name);
  for (const [field, definition] of Object.entries(fields)) {
    type.add(new Field(field, ...(definition as [number, string, string?])));
  }
  root.add(type);
}

/** Messages take the form that etcd3's types describe. */
const AS_ETCD3 = { longs: String, defaults: true };

function method(service: string, name: string, stream = false): MethodDefinition<object, object> {
  const codec = (suffix: string) => {
    const type = () => root.lookupType(name + suffix);
    return [
      (message: object) => type().encode(type().fromObject(message)).finish() as Buffer,
      (bytes: Buffer) => type().toObject(type().decode(bytes), AS_ETCD3),
    ] as const;
  };
  const [requestSerialize, requestDeserialize] = codec('Request');
  const [responseSerialize, responseDeserialize] = codec('Response');
  return {
    path: `/etcdserverpb.${service}/${name}`,
    requestStream: stream,
    responseStream: stream,
    requestSerialize,
    requestDeserialize,
    responseSerialize,
    responseDeserialize,
  };
}

/** By the names that etcd3's clients call them. */
export const METHODS = {
  range: method('KV', 'Range'),
  txn: {
    ...method('KV', 'Txn'),
    requestSerialize: (encoded: Buffer) => encoded,
    responseDeserialize: decodeTxn,
  },
  leaseGrant: method('Lease', 'LeaseGrant'),
  leaseRevoke: method('Lease', 'LeaseRevoke'),
  leaseKeepAlive: method('Lease', 'LeaseKeepAlive', true),
  leaseTimeToLive: method('Lease', 'LeaseTimeToLive'),
  watch: method('Watch', 'Watch', true),
  authenticate: method('Auth', 'Authenticate'),
  status: method('Maintenance', 'Status'),
  memberList: method('Cluster', 'MemberList'),
};

export type MethodName = keyof typeof METHODS;

/** One client for all of etcd's services, so that they share one connection. */
export const EtcdClient = makeClientConstructor(METHODS, 'etcd');
