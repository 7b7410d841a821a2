import { randomUUID } from 'node:crypto';
import { type ClientSession, type Db, MongoClient, type MongoClientOptions } from 'mongodb';
import { mongoTarget } from '../../../../lib/fencing/targets/mongodb';
import { FencedWriter } from '../../../../lib/fencing/writer';
import { startProxy, type TcpProxy, until, useServer } from '../../../support';
import { mongoUrl, startMongo } from '../../../support/servers/mongodb';

export type Callback = (session: ClientSession) => unknown;

/** One server for the enclosing `describe`, and a new database and lock name for each test. */
export function useMongo() {
  const server = useServer(() => startMongo());
  const [clients, proxies]: [MongoClient[], TcpProxy[]] = [[], []];
  let database: string;

  function connect(options: MongoClientOptions = {}, port = server.port): Db {
    const client = new MongoClient(mongoUrl(port), options);
    clients.push(client);
    return client.db(database);
  }

  const items = (db: Db) => db.collection<{ _id: string; value: string }>('items');
  const mongo = {
    db: undefined as unknown as Db,
    connect,
    items: (db?: Db) => items(db ?? mongo.db),
    fences: () => mongo.db.collection<any>('lock_fences'),
    async proxy(): Promise<TcpProxy> {
      proxies.push(await startProxy(server.port));
      return proxies.at(-1)!;
    },
    open: (token = 5, name: string | string[] = 'job', db?: Db) =>
      FencedWriter.open({ name, token }, mongoTarget(db ?? mongo.db)),
    put: (session: ClientSession, value: string, _id = 'item', db?: Db): Promise<unknown> =>
      mongo.items(db).updateOne({ _id }, { $set: { value } }, { session, upsert: true }),
    read: async (_id = 'item'): Promise<string | undefined> =>
      (await mongo.items().findOne({ _id }))?.value,

    /** Starts a write that stores `value` and then waits, inside its transaction, for `finish`. */
    async startWrite(writer: FencedWriter<Callback, unknown>, value: string, db?: Db) {
      let finish: ((last?: Callback) => void) | undefined;
      const written = writer.write(async (session) => {
        await mongo.put(session, value, 'item', db);
        const last = await new Promise<Callback | undefined>((resolve) => (finish = resolve));
        await last?.(session);
      });
      await Promise.race([written, until(() => finish !== undefined)]);
      return { written, finish: (last?: Callback) => (finish!(last), written) };
    },
  };

  beforeEach(async () => {
    database = randomUUID();
    mongo.db = connect();
    await mongo.db.createCollection('items');
  });
  afterEach(async () => {
    await Promise.all(clients.splice(0).map((client) => client.close()));
    await Promise.all(proxies.splice(0).map((proxy) => proxy.stop()));
  });
  return mongo;
}

export type Mongo = ReturnType<typeof useMongo>;
