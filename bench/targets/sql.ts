import { FencedWriter } from '../../lib';
import type { Engine } from '../../lib/fencing/targets/sql/database';
import type { Access, Connect } from '../../spec/fencing/targets/sql/access';
import { startMysql } from '../../spec/support/servers/mysql';
import { startPostgres } from '../../spec/support/servers/postgres';
import type { Case } from './case';

const SERVERS = { postgres: startPostgres, mysql: startMysql };

/** The unfenced write is the same statements in the driver's or the ORM's own transaction. */
async function* casesOn(access: Access, label: string): AsyncIterable<Case> {
  await access.sql('CREATE TABLE counters (id int PRIMARY KEY, n int)');
  await access.sql('INSERT INTO counters VALUES (1, 0)');
  const update = (tx?: unknown) => access.sql('UPDATE counters SET n = n + 1 WHERE id = 1', tx);
  const target = access.target();
  const writer = await FencedWriter.open({ name: 'bench', token: 1 }, target);

  for (const statements of [1, 100]) {
    const work = async (tx: unknown) => {
      for (let sent = 0; sent < statements; sent++) await update(tx);
    };
    yield {
      title: `${label}: a transaction of ${statements}`,
      unfenced: () => access.transaction(work),
      fenced: () => writer.write(work),
    };
  }

  let token = 0;
  yield {
    title: `${label}: a takeover, beside one update`,
    unfenced: () => update(),
    fenced: () => FencedWriter.open({ name: 'taken', token: ++token }, target),
  };
}

/** The cases of one driver or ORM, on a server of its own that syncs to disk. */
export async function* sqlCases(
  engine: Engine,
  connect: Connect,
  label: string = engine,
): AsyncIterable<Case> {
  const server = await SERVERS[engine]({ durable: true });
  const access = connect(server.config);
  try {
    yield* casesOn(access, label);
  } finally {
    await access.end();
    await server.stop();
  }
}
