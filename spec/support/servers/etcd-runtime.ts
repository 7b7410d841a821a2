import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { dockerAnswers, startContainer } from './containers';
import { programFromSuite } from './debian-suite';
import { findProgram, type Program, programAt } from './programs';

/** A running etcd, in a process or a container. */
export interface EtcdProcess {
  /** Resolves once it serves clients. */
  serving(): Promise<void>;
  freeze(): unknown;
  thaw(): unknown;
  kill(signal: 'SIGKILL' | 'SIGTERM'): Promise<unknown>;
}

/** Where the members of one cluster run. */
export interface EtcdRuntime {
  /** The address to listen on, so that the port can be reached at 127.0.0.1. */
  listenAddress: string;
  launch(flags: string[]): Promise<EtcdProcess>;
  stop(): Promise<void>;
}

const DEFAULT_IMAGE = 'gcr.io/etcd-development/etcd:v3.5.21';
const SERVING = /ready to serve client requests/;

/**
 * One of etcd's programs: from `ETCD_BIN_DIR` where that is set, else from the Debian suite that is
 * asked for (`ETCD_SUITE=forky` has etcd 3.5), else wherever it can be had.
 */
export async function etcdProgram(
  name: 'etcd' | 'etcdctl',
  suite = process.env.ETCD_SUITE,
): Promise<Program> {
  const dir = process.env.ETCD_BIN_DIR;
  if (dir) return programAt(join(dir, name));
  const debian = ['etcd-server', 'etcd-client'];
  if (suite) return programFromSuite(name, suite, debian);
  return findProgram(name, { debian, conda: ['etcd'] });
}

/** The program that restores snapshots: etcdutl from 3.5 on, etcdctl before. */
export async function restoreProgram(suite?: string): Promise<Program> {
  const etcdctl = await etcdProgram('etcdctl', suite);
  const etcdutl = join(dirname(etcdctl.path), 'etcdutl');
  return existsSync(etcdutl) ? programAt(etcdutl) : etcdctl;
}

/** Containers where a Docker engine answers, unless a build or a suite is asked for. */
export async function chooseRuntime(
  ports: number[],
  dir: string,
  suite = process.env.ETCD_SUITE,
): Promise<EtcdRuntime> {
  const docker = !process.env.ETCD_BIN_DIR && !suite && (await dockerAnswers());
  return docker ? containerRuntime(ports, dir) : processRuntime(suite);
}

async function containerRuntime(ports: number[], dir: string): Promise<EtcdRuntime> {
  const image = process.env.ETCD_IMAGE || DEFAULT_IMAGE;
  const etcd = '/usr/local/bin/etcd';
  // The members share the network of one idle container, so they meet on 127.0.0.1 as processes
  // do, and keep their ports across a crash. The image has no `sleep`: an unused gateway idles.
  const network = await startContainer({
    image,
    ports,
    command: [etcd, 'gateway', 'start', '--listen-addr=127.0.0.1:2380'],
  });
  return {
    listenAddress: '0.0.0.0',
    async launch(flags) {
      const command = [etcd, ...flags];
      const member = await startContainer({ image, command, dir, networkOf: network.id });
      return {
        serving: () => member.logged(SERVING),
        freeze: () => member.signal('SIGSTOP'),
        thaw: () => member.signal('SIGCONT'),
        kill: member.kill,
      };
    },
    stop: () => network.kill(),
  };
}

async function processRuntime(suite: string | undefined): Promise<EtcdRuntime> {
  const etcd = await etcdProgram('etcd', suite);
  return {
    listenAddress: '127.0.0.1',
    async launch(flags) {
      const env = { ETCD_BIN_DIR: undefined, ETCD_IMAGE: undefined, ETCD_SUITE: undefined };
      const child = etcd.start(flags, { env });
      return {
        serving: () => child.ready(() => SERVING.test(child.output)),
        freeze: () => child.freeze(),
        thaw: () => child.thaw(),
        kill: (signal) => child.kill(signal),
      };
    },
    async stop() {},
  };
}
