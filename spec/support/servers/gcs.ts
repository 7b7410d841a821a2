import { join } from 'node:path';
import { type Bucket, Storage } from '@google-cloud/storage';
import { startScript } from '../child';

export interface Gcs {
  port: number;
  /** A new client of the one bucket, at the server or at a proxy at `port`. */
  connect(port?: number): Bucket;
  /** The names of the objects that have unfinished uploads. */
  sessions(): Promise<string[]>;
  stop(): Promise<unknown>;
}

/** A stand-in for Cloud Storage, in a process of its own so that its memory is not the client's. */
export async function startGcs(): Promise<Gcs> {
  process.env.METADATA_SERVER_DETECTION = 'none';
  const server = startScript(join(__dirname, 'gcs-server.ts'));
  const port = Number(await server.line());
  return {
    port,
    // Without a key, version 9 of the SDK looks for the machine's own credentials.
    connect: (at = port) =>
      new Storage({
        apiEndpoint: `http://127.0.0.1:${at}`,
        projectId: 'none',
        apiKey: 'throwaway',
      }).bucket('fenced'),
    async sessions() {
      const reply = await fetch(`http://127.0.0.1:${port}/sessions`);
      return (await reply.json()) as string[];
    },
    stop: () => server.kill(),
  };
}
