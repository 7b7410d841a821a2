import { existsSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { losesWritesAlone } from '../../../lib/store/cluster/release';
import { dockerAnswers, startContainer } from './containers';
import { programFromSuite } from './debian-suite';
import { findProgram, NotInstalledError, type Program, programAt } from './programs';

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
/** etcd takes every `ETCD_` variable for a flag of its own. */
const NO_SETTINGS = { ETCD_BIN_DIR: undefined, ETCD_IMAGE: undefined, ETCD_SUITE: undefined };
const PACKAGES = { debian: ['etcd-server', 'etcd-client'], conda: ['etcd'] };
const SAFE_RELEASES = 'etcd 3.4.21, 3.5.5 or later';

/** Judges the release that the output of `etcd --version`, or the tag of an image, names. */
const isUnsafeAlone = (text: string) =>
  losesWritesAlone(/(?:Version: |:v)(\S+)/.exec(text)?.[1] ?? '');

function refuseAlone(release: string, source: string): void {
  if (!isUnsafeAlone(release)) return;
  throw new Error(`A single member of ${source} can grant a token twice. Use ${SAFE_RELEASES}.`);
}

const versionOf = (etcd: Program) => etcd.run(['--version'], { env: NO_SETTINGS });

/** The first etcd that is safe as a single member. Debian's stable suite is the last resort. */
async function findEtcd(): Promise<Program> {
  try {
    return await findProgram('etcd', PACKAGES, async (etcd) => {
      return !isUnsafeAlone(await versionOf(etcd));
    });
  } catch {
    return programFromSuite('etcd', 'stable', PACKAGES.debian).catch((cause) => {
      const problem = `${SAFE_RELEASES} is not on PATH and could not be fetched`;
      throw new NotInstalledError(`${problem}: install it, or start Docker`, { cause });
    });
  }
}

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
  if (suite) return programFromSuite(name, suite, PACKAGES.debian);
  return name === 'etcd' ? findEtcd() : findProgram(name, PACKAGES);
}

/** The program that restores snapshots: etcdutl from 3.5 on, etcdctl before. */
export async function restoreProgram(suite?: string): Promise<Program> {
  const etcdctl = await etcdProgram('etcdctl', suite);
  const etcdutl = join(dirname(etcdctl.path), 'etcdutl');
  return existsSync(etcdutl) ? programAt(etcdutl) : etcdctl;
}

/** The options of a cluster that decide where it can run. */
export interface RuntimeNeeds {
  members?: number;
  suite?: string;
  peerProxies?: boolean;
}

/**
 * Containers where a Docker engine answers, unless a build or a suite is asked for, or proxies between
 * the members, which a container could not reach.
 */
export async function chooseRuntime(
  ports: number[],
  dir: string,
  { members = 1, suite = process.env.ETCD_SUITE, peerProxies }: RuntimeNeeds,
): Promise<EtcdRuntime> {
  if (!process.env.ETCD_BIN_DIR && !suite && !peerProxies && (await dockerAnswers())) {
    const image = process.env.ETCD_IMAGE || DEFAULT_IMAGE;
    if (members === 1) refuseAlone(image, image);
    return containerRuntime(image, ports, dir);
  }
  const etcd = await etcdProgram('etcd', suite);
  if (members === 1) refuseAlone(await versionOf(etcd), etcd.path);
  return processRuntime(etcd);
}

async function containerRuntime(image: string, ports: number[], dir: string): Promise<EtcdRuntime> {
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

function processRuntime(etcd: Program): EtcdRuntime {
  return {
    listenAddress: '127.0.0.1',
    async launch(flags) {
      const child = etcd.start(flags, { env: NO_SETTINGS });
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
