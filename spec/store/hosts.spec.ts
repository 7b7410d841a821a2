import { expect } from 'chai';
import { parseHosts } from '../../lib/store/config/hosts';

describe('hosts', () => {
  const READ: [unknown, string[]][] = [
    ['etcd', ['etcd:2379']],
    [' a:1 , b:2, ', ['a:1', 'b:2']],
    ['a:1\nb:2\r\n', ['a:1', 'b:2']],
    [
      ['http://a:1/', 'a:1', 'b:2,c:3'],
      ['a:1', 'b:2', 'c:3'],
    ],
    ['HTTPS://a, b:2', ['https://a:2379', 'https://b:2']],
    ['[::1]:2379,etcd_0.etcd.svc.', ['[::1]:2379', 'etcd_0.etcd.svc.:2379']],
  ];
  for (const [given, hosts] of READ) {
    it(`reads ${JSON.stringify(given)}`, () => expect(parseHosts(given)).to.deep.equal(hosts));
  }

  const REFUSED: [unknown, string][] = [
    [' , ', 'at least one'],
    [[], 'at least one'],
    [2379, 'a string or an array'],
    ['a:99999', '"a:99999"'],
    ['redis://a', '"redis://a"'],
    ['a:1/v3', '"a:1/v3"'],
    ['http://a,https://b', 'must not mix'],
  ];
  for (const [given, message] of REFUSED) {
    it(`refuses ${JSON.stringify(given)}`, () => {
      expect(() => parseHosts(given)).to.throw(TypeError, message);
    });
  }

  it('refuses a password without repeating it', () => {
    expect(() => parseHosts('http://root:hunter2@a'))
      .to.throw(TypeError, 'auth option')
      .with.property('message')
      .not.include('hunter2');
  });
});
