import { expect } from 'chai';
import type { Engine } from '../../../../lib/fencing/targets/sql/database';
import { useServer } from '../../../support';
import { startMysql } from '../../../support/servers/mysql';
import { startPostgres } from '../../../support/servers/postgres';
import { type Connect, type Db, useAccess } from './access';
import { survivesFaults } from './faults';
import { survivesImplicitEnds } from './implicit-ends';
import { prunesFences } from './prune';
import { behavesAsSqlTarget, guardsEachStatement, roundTrips } from './shared';

const SERVERS = { postgres: startPostgres, mysql: startMysql };

interface Adapter {
  engine: Engine;
  connect: Connect;
  /** How many more round trips a fenced write takes than the ORM's own transaction. */
  extraRoundTrips: number;
}

/** Starts a server, and runs the one contract of the SQL targets. Call it inside a `describe`. */
export function keepsTheSqlContract({ engine, connect, extraRoundTrips }: Adapter): Db {
  const db = useAccess(
    useServer<{ config: Db['config']; stop(): unknown }>(SERVERS[engine]),
    connect,
  );
  behavesAsSqlTarget(db);
  guardsEachStatement(db, ['COMMIT', 'ROLLBACK']);
  survivesFaults(db, engine);
  prunesFences(db);
  if (engine === 'mysql') survivesImplicitEnds(db);

  it(`adds ${extraRoundTrips} round trips to a transaction`, async () => {
    const { write, unfenced } = await roundTrips(db);
    expect(write - unfenced).to.equal(extraRoundTrips);
  });
  return db;
}

export const ENGINES = ['postgres', 'mysql'] as const;
