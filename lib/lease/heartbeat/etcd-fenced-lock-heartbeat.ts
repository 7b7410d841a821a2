// The program of the heartbeat thread. An uncaught error ends the thread, and its leases then expire.
import { parentPort } from 'node:worker_threads';
import { ThreadClient } from './thread-client';
import type { KeepRequest } from './thread';

const clients = new Map<number, ThreadClient>();

parentPort?.on('message', ({ client: id, settings, origin, snapshot }: KeepRequest) => {
  let client = clients.get(id);
  if (!client) clients.set(id, (client = new ThreadClient(settings, () => clients.delete(id))));
  void client.keep(snapshot, origin);
});
