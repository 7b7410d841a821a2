import { generateClient } from '../../../spec/fencing/targets/sql/orms/prisma';
import type { Cases } from '../case';
import { sqlCases } from '../sql';

export const cases: Cases = async function* () {
  for (const engine of ['postgres', 'mysql'] as const) {
    const client = await generateClient(engine === 'mysql' ? engine : 'postgresql');
    try {
      yield* sqlCases(engine, client.connect);
    } finally {
      client.stop();
    }
  }
};
