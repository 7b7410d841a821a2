import { expect } from 'chai';
import { Enum, Root } from 'protobufjs';
import { MESSAGES, METHODS } from '../../lib/store/grpc/service';

describe("the store's part of etcd's API, beside the .proto files of etcd3", () => {
  const root = new Root().loadSync(require.resolve('etcd3/proto/rpc.proto'), { keepCase: true });

  it('has the same number and type for each field', () => {
    for (const [message, fields] of Object.entries(MESSAGES)) {
      for (const [name, [id, type, rule]] of Object.entries(fields)) {
        const field = root.lookupType(message).fields[name]!.resolve() as any;
        const { resolvedType, repeated } = field;
        const theirs = resolvedType instanceof Enum ? 'int32' : (resolvedType?.name ?? field.type);
        expect([id, type, Boolean(rule)], `${message}.${name}`).to.eql([
          field.id,
          theirs,
          repeated,
        ]);
      }
    }
  });

  it('has the same messages and streams for each method', () => {
    for (const { path, requestStream } of Object.values(METHODS)) {
      const [, service, name] = path.split('/');
      const method = root.lookupService(service!).methods[name!]!;
      expect(method).to.include({ requestType: `${name}Request`, responseType: `${name}Response` });
      expect(Boolean(method.requestStream), path).to.equal(requestStream);
    }
  });
});
