import { useServer } from '../../support';
import { startPgBouncer } from '../../support/servers/pgbouncer';
import { useAccess } from './sql/access';
import { survivesFaults } from './sql/faults';
import { prunesFences } from './sql/prune';
import { viaPg } from './sql/drivers';
import { behavesAsSqlTarget, outlastsStalledTransfers } from './sql/shared';

describe('postgresTarget through PgBouncer in transaction mode', () => {
  const db = useAccess(useServer(startPgBouncer), viaPg);
  behavesAsSqlTarget(db);
  survivesFaults(db, 'postgres');
  prunesFences(db);
  outlastsStalledTransfers(db, '$1');
});
