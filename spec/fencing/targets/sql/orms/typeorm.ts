import { DataSource, EntitySchema } from 'typeorm';
import { typeormTarget } from '../../../../../lib/fencing/targets/typeorm';
import type { Connect } from '../access';

export const Item = new EntitySchema<{ place: string; value: string }>({
  name: 'items',
  columns: { place: { type: String, primary: true }, value: { type: 'text' } },
});

const viaTypeorm =
  (type: 'postgres' | 'mysql'): Connect =>
  ({ user: username, ...config }, poolSize = 10) => {
    const source = new DataSource({ type, username, ...config, poolSize, entities: [Item] });
    const ready = source.initialize();
    return {
      orm: source,
      ready,
      target: (options) => typeormTarget(source, options),
      sql: async (text, tx = source) => (await ready, tx.query(text)),
      transaction: (work) => source.transaction(work),
      nested: (tx, work) => tx.transaction(work),
      end: () => ready.then(() => source.destroy()),
    };
  };

export const TYPEORM = { postgres: viaTypeorm('postgres'), mysql: viaTypeorm('mysql') };
