import Redis from 'ioredis';
import { tempDir } from '../leftovers';
import { until } from '../wait';
import { withFreePorts } from './ports';
import { findProgram } from './programs';

export interface RedisServer {
  host: string;
  port: number;
  /** Kills it, and starts it again from its last `SAVE`. */
  restart(): Promise<void>;
  stop(): Promise<void>;
}

export interface RedisCluster {
  nodes: RedisServer[];
  stop(): Promise<void>;
}

const SLOTS = 16_384;

async function start(settings: (busPort: number) => string[]) {
  const program = await findProgram('redis-server', {
    debian: ['redis-server', 'redis-tools'],
    conda: ['redis-server'],
  });
  const dir = tempDir();
  return withFreePorts(2, async (ports) => {
    const [host, port, busPort] = ['127.0.0.1', ports[0]!, ports[1]!];
    const common = ['--bind', host, '--port', `${port}`, '--save', '', '--dir', dir.path];
    const launch = async () => {
      const child = program.start([...common, ...settings(busPort)]);
      await child.line('Ready to accept connections');
      return child;
    };
    let server = await launch();
    const restart = async () => void (server = await server.kill().then(launch));
    const stop = () => server.kill().then(() => dir.remove());
    return { host, port, busPort, restart, stop };
  });
}

/** A throwaway Redis on loopback, which keeps nothing on disk. */
export const startRedis = (): Promise<RedisServer> => start(() => []);

/** Three masters that share the slots. */
export async function startRedisCluster(): Promise<RedisCluster> {
  const startNode = () => start((bus) => ['--cluster-enabled', 'yes', '--cluster-port', `${bus}`]);
  const first = await startNode();
  const nodes = [first, await startNode(), await startNode()];
  const clients = nodes.map(({ host, port }) => new Redis({ host, port }));
  const firstSlot = (index: number) => Math.floor((index * SLOTS) / nodes.length);
  for (const [index, client] of clients.entries()) {
    await client.call('CLUSTER', 'ADDSLOTSRANGE', firstSlot(index), firstSlot(index + 1) - 1);
    await client.call('CLUSTER', 'SET-CONFIG-EPOCH', index + 1);
    for (const { host, port, busPort } of nodes.slice(0, index)) {
      await client.call('CLUSTER', 'MEET', host, port, busPort);
    }
  }
  for (const client of clients) {
    await until(async () => (await client.cluster('INFO')).includes('cluster_state:ok'));
    client.disconnect();
  }
  return { nodes, stop: async () => void (await Promise.all(nodes.map((node) => node.stop()))) };
}
