import { expect } from 'chai';
import { FencedError } from '../../../../lib/errors';
import { FencedWriter } from '../../../../lib/fencing/writer';
import { rejection } from '../../../support';
import { type Db, startWrite } from './access';

/** Each test has a table of its own, since a floor is the whole table's. */
export function prunesFences(db: Db): void {
  const target = () => db.access.target({ table: db.name });
  const open = (name: string | string[], token: number) =>
    FencedWriter.open({ name, token }, target());
  const prune = (floor: number, progress = () => {}, signal = new AbortController().signal) =>
    target().prune!(floor, { signal, progress });
  const tokens = async () =>
    (await db.sql(`SELECT token FROM ${db.name} ORDER BY token`)).map(({ token }) => Number(token));

  it('prunes the fences below a floor, which goes on refusing their tokens', async () => {
    const [stale, live] = [await open('old', 5), await open('live', 10)];
    await open('older', 3);
    expect(await prune(10)).to.equal(2);
    expect(await tokens()).to.eql([10, 10]);

    expect(await rejection(stale.write(() => expect.fail()))).to.include({ code: 'FENCED' });
    for (const name of ['old', 'never seen', ['live', 'old']]) {
      expect(await rejection(open(name, 9))).to.include({ code: 'FENCED', highest: 10 });
    }
    expect(await tokens()).to.eql([10, 10]);
    await live.write((tx) => db.put(tx, 'live'));
    await (await open('old', 10)).write(() => {});
  });

  it('never lowers the floor, and keeps it in a table that pruning has made', async () => {
    expect([await prune(10), await prune(4), await prune(20)]).to.eql([0, 0, 0]);
    await prune(4);
    expect(await rejection(open('any', 19))).to.be.instanceOf(FencedError);
  });

  it('prunes in pages, and neither waits for a write under way nor removes its fence', async () => {
    const writes = [
      await startWrite(db, await open('n1200-stale', 5), 'under way'),
      await startWrite({ ...db, put: async () => {} }, await open('n1500-live', 50), ''),
    ];
    const rows = Array.from(
      { length: 2500 },
      (_, index) => `('n${index}', ${index % 10 ? 1 : 40})`,
    );
    await db.sql(`INSERT INTO ${db.name} (name, token) VALUES ${rows.join()}`);
    let pages = 0;
    expect(await prune(30, () => void pages++)).to.equal(2250);
    expect(pages).to.equal(5);
    for (const write of writes) await write.finish();
    expect(await prune(30)).to.equal(1);
    expect(await tokens()).to.have.length(252);
  });
}
