import { tempDir, withFreePorts } from '../support';
import { etcdProgram } from '../support/servers/etcd-runtime';

/** Starts etcd's gRPC proxy in front of these members. */
export function startGrpcProxy(members: readonly string[]) {
  return withFreePorts(1, async ([port]) => {
    const hosts = `127.0.0.1:${port}`;
    const flags = [`--endpoints=${members.join()}`, `--listen-addr=${hosts}`];
    const program = await etcdProgram('etcd');
    const child = program.start(['grpc-proxy', 'start', ...flags], { cwd: tempDir().path });
    await child.ready(() => /started gRPC proxy|listening for/.test(child.output));
    return { hosts, stop: () => child.kill() };
  });
}
