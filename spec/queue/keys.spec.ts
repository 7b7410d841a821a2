import { expect } from 'chai';
import fc from 'fast-check';
import { encodeEntryValue, entryValueOf } from '../../lib/queue/entry-value';
import { entryKey, Keys, under } from '../../lib/queue/keys';
import type { KeyRange } from '../../lib/store/store';

const tricky = fc.constantFrom(
  'a',
  '/',
  '%',
  '%2F',
  '%25',
  '0',
  '.',
  ' ',
  '\0',
  'é',
  '\uffff',
  '😀',
);
const text = fc.string({ unit: tricky, minLength: 1, maxLength: 4 });
const RUNS = { seed: 1, numRuns: 3000 };

const compare = (a: string, b: string) => Buffer.compare(Buffer.from(a), Buffer.from(b));
const within = (key: string, span: KeyRange) =>
  compare(span.key, key) <= 0 && compare(key, span.end!) < 0;

describe('keys', () => {
  it('have the released layout', () => {
    const keys = new Keys('locks/');
    expect(entryKey(keys.queue('nightly-billing'), '694d', 0)).to.equal(
      'locks/nightly-billing/694d-0',
    );
    expect(entryKey(keys.queue('a/b 100%'), '694d', 12)).to.equal('locks/a%2Fb 100%25/694d-12');
    expect(keys.internal('guard', '694d')).to.equal('locks/%%/guard/694d');
  });

  it('end a prefix at a character that UTF-8 has, even just below the surrogates', () => {
    expect(under('a\ud7ff').end).to.equal('a\ue000');
  });

  it("put an entry in its own name's queue and in no other", () => {
    const property = fc.property(text, text, text, (prefix, name, other) => {
      const keys = new Keys(prefix);
      const entry = entryKey(keys.queue(name), '694d', 0);
      expect(within(entry, keys.queue(other))).to.equal(name === other);
      expect(keys.nameOf(entry)).to.equal(name);
      expect(keys.queues().filter((span) => within(entry, span))).to.have.length(1);
    });
    fc.assert(property, RUNS);
  });

  it("keep the library's own records out of every queue", () => {
    const property = fc.property(text, text, text, (prefix, name, other) => {
      const keys = new Keys(prefix);
      const record = keys.internal('fence', name);
      expect([keys.queue(other), ...keys.queues()].some((span) => within(record, span))).to.equal(
        false,
      );
    });
    fc.assert(property, RUNS);
  });
});

describe("an entry's value", () => {
  const valueIn = (value: string) =>
    entryValueOf({ key: 'k', value, createRevision: 1, modRevision: 1, lease: '255' });

  it('has the released format', () => {
    const value =
      '{"holder":"a:1","mode":"semaphore","permits":3,"queuedAt":1700000000000,"value":"v"}';
    const entry = valueIn(value);
    expect(entry).to.deep.include({ holder: 'a:1', queuedAt: 1_700_000_000_000, value: 'v' });
    expect(entry.mode).to.deep.equal({ is: 'semaphore', permits: 3 });
    expect(encodeEntryValue(entry)).to.equal(value);
  });

  it('counts as exclusive where it cannot be read', () => {
    for (const value of ['', 'null', '[]', '{', '{"mode":"newer"}', '{"mode":"semaphore"}']) {
      expect(valueIn(value)).to.deep.include({ holder: 'lease ff', mode: { is: 'exclusive' } });
    }
  });
});
