import { FencedWriter, type Target } from '../../lib';
import type { Case } from './case';

interface Tx {
  query(sql: string): Promise<unknown>;
}

/** The unfenced write is the same statements between `BEGIN` and `COMMIT`. */
export async function* sqlCases(
  pool: Tx,
  connect: () => Promise<Tx & { release(): void }>,
  target: Target<(tx: Tx) => unknown, unknown>,
): AsyncIterable<Case> {
  await pool.query('CREATE TABLE counters (id int PRIMARY KEY, n int)');
  await pool.query('INSERT INTO counters VALUES (1, 0)');
  const update = (tx: Tx) => tx.query('UPDATE counters SET n = n + 1 WHERE id = 1');
  const writer = await FencedWriter.open({ name: 'bench', token: 1 }, target);

  for (const statements of [1, 100]) {
    const work = async (tx: Tx) => {
      for (let sent = 0; sent < statements; sent++) await update(tx);
    };
    yield {
      title: `a transaction of ${statements}`,
      async unfenced() {
        const connection = await connect();
        await connection.query('BEGIN');
        await work(connection);
        await connection.query('COMMIT');
        connection.release();
      },
      fenced: () => writer.write(work),
    };
  }

  let token = 0;
  yield {
    title: 'a takeover, beside one update',
    unfenced: () => update(pool),
    fenced: () => FencedWriter.open({ name: 'taken', token: ++token }, target),
  };
}
