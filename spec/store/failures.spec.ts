import { expect } from 'chai';
import { noMemberError } from '../../lib/store/grpc/failures';

describe('a cluster of which no member can be used', () => {
  const failureOf = (...messages: string[]) =>
    noMemberError(messages.map((message) => [new Error(message)])).failure;

  it('is denied only where every member fails on a certificate', () => {
    const untrusted = 'a:2379: No connection established. Last error: self-signed certificate';
    expect(failureOf(untrusted, untrusted)).to.equal('denied');
    expect(failureOf(untrusted, 'b:2379: connect ECONNREFUSED')).to.equal('unanswered');
  });

  it('is unanswered where only the name of its host speaks of certificates', () => {
    const host = 'certificates-etcd:2379';
    expect(failureOf(`${host}: Name resolution failed for target dns:${host}`)).to.equal(
      'unanswered',
    );
  });
});
