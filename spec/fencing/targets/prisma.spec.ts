import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { WriteMisuseError } from '../../../lib/fencing/errors';
import { prismaTarget } from '../../../lib/fencing/targets/prisma';
import { FencedWriter } from '../../../lib/fencing/writer';
import { rejection, useServer } from '../../support';
import { ENGINES, keepsTheSqlContract } from './sql/adapter';
import { generateClient } from './sql/orms/prisma';

for (const engine of ENGINES) {
  describe(`prismaTarget on ${engine}`, () => {
    const generated = useServer(() => generateClient(engine === 'mysql' ? engine : 'postgresql'));
    const db = keepsTheSqlContract({
      engine,
      connect: (config, size) => generated.connect(config, size),
      extraRoundTrips: engine === 'postgres' ? 1 : 3,
    });

    it("hands the callback the client's models and extensions, and refuses a late query", async () => {
      const prisma = db.access.orm.$extends({
        result: { item: { loud: { compute: ({ value }: any) => value.toUpperCase() } } },
      });
      const writer = await FencedWriter.open(
        { name: db.name, token: 5 },
        prismaTarget<any>(prisma),
      );
      const { item, late } = await writer.write(async (tx) => ({
        item: await tx.item.create({ data: { place: db.name, value: 'created' } }),
        late: tx.item.deleteMany(),
      }));
      expect(item.loud).to.equal('CREATED');
      expect(await rejection(late)).to.be.instanceOf(WriteMisuseError);
      expect(await db.read()).to.equal('created');
    });

    it('finds the end of a transaction in a template', async () => {
      const writer = await db.open();
      for (const method of ['$executeRaw', '$queryRaw']) {
        const written = writer.write((tx) => db.put(tx, 'early').then(() => tx[method]`COMMIT`));
        expect(await rejection(written)).to.be.instanceOf(WriteMisuseError);
      }
      expect(await db.read()).to.equal(undefined);
    });

    it("outlasts Prisma's own five seconds, and leaves its connection writable", async () => {
      const single = db.connect({}, 1);
      const writer = await db.open(5, {}, single);
      await writer.write((tx) => sleep(5500).then(() => db.put(tx, 'slow')));
      await single.orm.item.update({ where: { place: db.name }, data: { value: 'plain' } });
      expect(await db.read()).to.equal('plain');
    });

    it('refuses a transaction, and what is not Prisma', async () => {
      await db.access.transaction(async (tx) => {
        expect(() => prismaTarget(tx)).to.throw(TypeError, 'not a transaction');
      });
      expect(() => prismaTarget(undefined as any)).to.throw(TypeError, 'PrismaClient');
    });
  });
}
