import { symlinkSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { PrismaMariaDb } from '@prisma/adapter-mariadb';
import { PrismaPg } from '@prisma/adapter-pg';
import { prismaTarget } from '../../../../../lib/fencing/targets/prisma';
import { run, tempDir } from '../../../../support';
import type { Connect } from '../access';

const MODELS = `
model Item {
  place String @id
  value String
  @@map("items")
}`;

/** MySQL, unlike MariaDB, cannot prepare the savepoints that some specs need. */
const useTextProtocol = process.env.MYSQLD !== undefined;

export interface GeneratedClient {
  /** The folder of the client's TypeScript, whose entry is `client.ts`. */
  path: string;
  connect: Connect;
  stop(): void;
}

/** Generates a client, as `prisma generate` does in a project. */
export async function generateClient(
  provider: 'postgresql' | 'mysql',
  models = '',
): Promise<GeneratedClient> {
  const dir = tempDir();
  const modules = join(require.resolve('prisma/package.json'), '../..');
  symlinkSync(modules, join(dir.path, 'node_modules'));
  const schema = [
    'generator client {\n provider = "prisma-client"\n output = "client"\n moduleFormat = "cjs"\n}',
    `datasource db {\n provider = "${provider}"\n}`,
    MODELS,
    models,
  ];
  writeFileSync(join(dir.path, 'schema.prisma'), schema.join('\n'));
  // Generating needs no engine, so none is downloaded.
  const env = { PRISMA_SCHEMA_ENGINE_BINARY: process.execPath, CHECKPOINT_DISABLE: '1' };
  const cli = join(modules, 'prisma/build/index.js');
  await run(process.execPath, [cli, 'generate'], { cwd: dir.path, env });
  const path = join(dir.path, 'client');
  const { PrismaClient } = createRequire(__filename)(join(path, 'client.ts'));

  const connect: Connect = (config, size = 10) => {
    const adapter =
      provider === 'mysql'
        ? new PrismaMariaDb(
            { ...config, connectionLimit: size, minimumIdle: 1 },
            { useTextProtocol },
          )
        : new PrismaPg({ ...config, max: size });
    const prisma = new PrismaClient({ adapter, transactionOptions: { maxWait: 30_000 } });
    return {
      orm: prisma,
      target: (options) => prismaTarget(prisma, options),
      sql: async (text, tx = prisma) => tx.$queryRawUnsafe(text),
      transaction: (work) => prisma.$transaction(work),
      end: () => prisma.$disconnect(),
    };
  };
  return { path, connect, stop: () => dir.remove() };
}
