import { MongoClient } from 'mongodb';
import { tempDir } from '../leftovers';
import { until } from '../wait';
import { withFreePorts } from './ports';
import { findProgram } from './programs';

export interface MongoServer {
  port: number;
  /** For `new MongoClient()`. */
  url: string;
  stop(): Promise<void>;
}

/** The connection is direct, or the driver would go round a proxy to the address that the set names. */
export const mongoUrl = (port: number) => `mongodb://127.0.0.1:${port}/?directConnection=true`;

async function initiate(port: number): Promise<void> {
  const client = new MongoClient(mongoUrl(port));
  const admin = client.db('admin');
  try {
    const members = [{ _id: 0, host: `127.0.0.1:${port}` }];
    await admin.command({ replSetInitiate: { _id: 'test', members } });
    await until(async () => (await admin.command({ hello: 1 })).isWritablePrimary);
  } finally {
    await client.close();
  }
}

/** A throwaway MongoDB on loopback: a replica set of one, unless `standalone` is set. */
export async function startMongo({ standalone = false } = {}): Promise<MongoServer> {
  const mongod = await findProgram('mongod', { conda: ['mongodb'] });
  const dir = tempDir();
  return withFreePorts(1, async (ports) => {
    const port = ports[0]!;
    const server = mongod.start([
      `--port=${port}`,
      `--dbpath=${dir.path}`,
      '--bind_ip=127.0.0.1',
      '--nounixsocket',
      '--wiredTigerCacheSizeGB=0.25',
      '--setParameter=diagnosticDataCollectionEnabled=false',
      ...(standalone ? [] : ['--replSet=test']),
    ]);
    await server.line('Waiting for connections');
    if (!standalone) await initiate(port);
    return { port, url: mongoUrl(port), stop: () => server.kill().then(() => dir.remove()) };
  });
}
