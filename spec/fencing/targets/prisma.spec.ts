import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect } from 'chai';
import { WriteMisuseError } from '../../../lib/fencing/errors';
import { prismaTarget } from '../../../lib/fencing/targets/prisma';
import { FencedWriter } from '../../../lib/fencing/writer';
import { rejection, ROOT, useServer } from '../../support';
import { ENGINES, keepsTheSqlContract } from './sql/adapter';
import { generateClient } from './sql/orms/prisma';

function publishedModel(engine: string): string {
  const manual = readFileSync(join(ROOT, 'docs/stores/sql.md'), 'utf8');
  const model = /```prisma\n([^`]*)/.exec(manual)![1]!;
  return engine === 'mysql' ? model.replace('@id', '@id @db.VarBinary(1024)') : model;
}

for (const engine of ENGINES) {
  describe(`prismaTarget on ${engine}`, () => {
    const generated = useServer(() =>
      generateClient(engine === 'mysql' ? engine : 'postgresql', publishedModel(engine)),
    );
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

    it('guards a nested transaction too', async function () {
      const writer = await db.open();
      const kept = await writer.write(async (tx) => {
        // Prisma 7.0 has no nested transactions.
        if (!tx.$transaction) return undefined;
        await db.put(tx, 'kept');
        const undone = (inner: unknown) => db.put(inner, 'undone').then(() => expect.fail());
        await rejection(tx.$transaction(undone));
        return { tx };
      });
      if (!kept) this.skip();
      await rejection(kept.tx.$transaction((inner: unknown) => db.put(inner, 'late')));
      expect(await db.read()).to.equal('kept');
    });

    it("reads its table through the manual's model", async () => {
      await db.open();
      const where = { name: Buffer.from(db.name) };
      const row = await db.access.orm.lockFence.findUnique({ where });
      expect(row).to.include({ token: 5n, format: 1 });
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
