import { afterExit } from '../leftovers';
import { until } from '../wait';

export interface ContainerPlan {
  image: string;
  command: string[];
  /** Published on 127.0.0.1 under the same numbers. */
  ports?: number[];
  /** A directory of ours, which the container sees at the same path and writes to as us. */
  dir?: string;
  /** The id of a container whose network this one shares. */
  networkOf?: string;
}

export interface Container {
  id: string;
  /** Resolves once its output matches, and fails at once if it ends. */
  logged(pattern: RegExp): Promise<void>;
  signal(signal: NodeJS.Signals): Promise<void>;
  /** Ends it, frozen or not, and removes it. */
  kill(signal?: NodeJS.Signals): Promise<void>;
}

let answer: Promise<boolean> | undefined;

export function dockerAnswers(): Promise<boolean> {
  return (answer ??= import('testcontainers')
    .then((testcontainers) => testcontainers.getContainerRuntimeClient())
    .then(Boolean, () => false));
}

export async function startContainer(plan: ContainerPlan): Promise<Container> {
  const { GenericContainer, getContainerRuntimeClient } = await import('testcontainers');

  // testcontainers would publish the ports on every interface.
  class LoopbackContainer extends GenericContainer {
    protected override async beforeContainerCreated() {
      const ports = plan.ports ?? [];
      const each = <T>(value: (port: number) => T) =>
        Object.fromEntries(ports.map((port) => [`${port}/tcp`, value(port)]));
      this.createOpts.ExposedPorts = each(() => ({}));
      this.hostConfig.PortBindings = each((port) => [{ HostIp: '127.0.0.1', HostPort: `${port}` }]);
    }
  }

  let output = '';
  let ended = false;
  const builder = new LoopbackContainer(plan.image).withCommand(plan.command);
  builder.withLogConsumer((log) => {
    log.on('data', (text) => (output += text));
  });
  if (plan.networkOf) builder.withNetworkMode(`container:${plan.networkOf}`);
  if (plan.dir) {
    builder.withBindMounts([{ source: plan.dir, target: plan.dir }]);
    builder.withUser(`${process.getuid?.()}:${process.getgid?.()}`);
  }
  const id = (await builder.start()).getId();
  // testcontainers' own reaper does the same some seconds later, where it is turned on.
  const callOff = afterExit('docker rm -f "$1"', id);
  const container = (await getContainerRuntimeClient()).container.getById(id);
  const exited = container.wait().finally(() => (ended = true));

  const signal = async (signal: NodeJS.Signals) => {
    await container.kill({ signal }).catch(async (error) => {
      if ((await container.inspect()).State.Running) throw error;
    });
  };
  return {
    id,
    signal,
    async logged(pattern) {
      await until(() => ended || pattern.test(output), { timeoutMs: 45_000 });
      if (ended) throw new Error(`${plan.command.join(' ')} ended early:\n${output}`);
    },
    async kill(first = 'SIGKILL') {
      await signal(first);
      await signal('SIGCONT');
      await exited;
      await container.remove({ v: true });
      callOff();
    },
  };
}
