import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { ContainerClient, StorageSharedKeyCredential } from '@azure/storage-blob';
import { Child, run } from '../child';
import { tempDir } from '../leftovers';
import { withFreePorts } from './ports';
import { CACHE, NotInstalledError, publish } from './programs';

export interface Azurite {
  port: number;
  /** A new client of the one container, at the server or at a proxy at `port`. */
  connect(port?: number): ContainerClient;
  stop(): Promise<void>;
}

const PACKAGE = 'azurite@3.35.0';
const ACCOUNT = 'throwaway';
const ACCOUNT_KEY = Buffer.from('throwaway-secret').toString('base64');

/** Azurite brings hundreds of packages, so it goes into `.cache/` and not into the lockfile. */
async function findAzurite(): Promise<string> {
  const link = join(CACHE, `npm_${PACKAGE}`);
  const flags = ['--ignore-scripts', '--no-audit', '--no-fund'];
  const install = (dir: string) => run('npm', ['install', '--prefix', dir, ...flags, PACKAGE]);
  if (!existsSync(link)) {
    await publish(link, install).catch((cause) => {
      throw new NotInstalledError(`${PACKAGE} could not be fetched from npm`, { cause });
    });
  }
  return join(link, 'node_modules/.bin/azurite-blob');
}

/** A throwaway Azurite on loopback with one container, whose data is under `parent`. */
export async function startAzurite(parent?: string): Promise<Azurite> {
  const script = await findAzurite();
  const dir = tempDir(parent);
  return withFreePorts(1, async (ports) => {
    const port = ports[0]!;
    const args = ['--blobHost', '127.0.0.1', '--blobPort', `${port}`, '--location', dir.path];
    const flags = ['--silent', '--disableTelemetry', '--skipApiVersionCheck'];
    const server = new Child(process.execPath, [script, ...args, ...flags], {
      env: { AZURITE_ACCOUNTS: `${ACCOUNT}:${ACCOUNT_KEY}` },
    });
    await server.line('successfully listens');
    const connect = (at = port) =>
      new ContainerClient(
        `http://127.0.0.1:${at}/${ACCOUNT}/fenced`,
        new StorageSharedKeyCredential(ACCOUNT, ACCOUNT_KEY),
        { retryOptions: { retryDelayInMs: 10 } },
      );
    await connect().create();
    return { port, connect, stop: () => server.kill().then(() => dir.remove()) };
  });
}
