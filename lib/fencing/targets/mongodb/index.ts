import type { ClientSession, Db } from 'mongodb';
import { checkOptions, checkText, checkType } from '../../../arguments';
import { quote } from '../../../errors';
import { TargetUnsupportedError } from '../../errors';
import type { Target } from '../../target';
import { Fences } from './fences';
import { Transactions } from './transactions';

/** The options of {@link mongoTarget}. */
export interface MongoTargetOptions {
  /** The collection of fences. `lock_fences` unless given. */
  collection?: string | undefined;
}

/** A target whose every write is one MongoDB transaction: a callback that is given its session. */
export type MongoTarget = Target<(session: ClientSession) => unknown, unknown>;

function checkDb(db: Partial<Db> | undefined): void {
  if (typeof db?.command === 'function' && typeof db.client?.startSession === 'function') return;
  throw new TypeError(
    "db must be a Db of the mongodb driver, such as client.db('shop'), or a Mongoose " +
      "connection's db once it has connected.",
  );
}

function checkCollection(collection: string): void {
  if (!/^system\.|^\.|\.$|\.\.|[$\0]/.test(checkText('collection', collection))) return;
  throw new RangeError(`MongoDB does not allow a collection named ${quote(collection)}.`);
}

async function checkHasTransactions(db: Db): Promise<void> {
  const { setName, msg } = await db.command({ hello: 1 });
  if (setName !== undefined || msg === 'isdbgrid') return;
  throw new TargetUnsupportedError(
    'This MongoDB server is a standalone, which has no transactions. Make it a replica set, which ' +
      'may have one member: start mongod with --replSet, and run rs.initiate().',
  );
}

/**
 * Fences transactions in MongoDB, with a document in `db` for each lock name. A write's callback must
 * pass its session to every operation: one without it is not fenced.
 *
 * @example
 * const writer = await FencedWriter.open(hold, mongoTarget(db));
 * await writer.write((session) => orders.insertOne(order, { session }));
 */
export function mongoTarget(db: Db, options: MongoTargetOptions = {}): MongoTarget {
  checkDb(db);
  checkOptions('mongoTarget', options, ['collection']);
  const { collection = 'lock_fences' } = options;
  checkCollection(collection);
  const fences = new Fences(db, collection);
  let hasTransactions = false;

  return {
    async open(fence, { signal }) {
      if (!hasTransactions) await checkHasTransactions(db);
      hasTransactions = true;
      const generations = await fences.raise(fence, signal);
      const transactions = new Transactions(db.client, fences, { ...fence, generations });
      return async (callback, call) => {
        checkType('The write of a MongoDB target', callback, 'function');
        return transactions.run(callback, call);
      };
    },
    prune: (floor, call) => fences.prune(floor, call),
  };
}
