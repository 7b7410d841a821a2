import { expect } from 'chai';
import { renew } from '../../lib/lease/renewal';
import { Database } from '../../lib/testing/memory/database';
import { MemoryStore } from '../../lib/testing/memory/store';
import { rejection } from '../support';

describe('A renewal whose keepalive finds no lease', () => {
  const newStore = () => new MemoryStore(new Database(() => 0));

  it('is gone where etcd says so twice', async () => {
    expect(await renew(newStore(), ['1'], 1000)).to.eql({ is: 'gone' });
  });

  it('is unanswered where only an old leader said so', async () => {
    const store = newStore();
    const { id } = await store.grant(10);
    const keepAlive = store.keepAlive.bind(store);
    store.keepAlive = async () => void (store.keepAlive = keepAlive);
    expect(await rejection(renew(store, [id], 1000))).to.include({ failure: 'unanswered' });
  });
});
