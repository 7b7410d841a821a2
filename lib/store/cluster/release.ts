import { status as Code } from '@grpc/grpc-js';
import { ANONYMOUS, type Connection } from '../grpc/connection';
import { StatusError } from '../grpc/failures';
import { Rpc } from '../grpc/rpc';
import { FAILOVER_MS, StoreError } from '../store';

/** Enough for etcd's gRPC proxy, which takes its members in turn, to ask more than one. */
const SAMPLES = 8;

/** Any other status is a refusal, which etcd words and numbers differently from release to release. */
const TRANSIENT = [Code.UNAVAILABLE, Code.CANCELLED, Code.INTERNAL, Code.DEADLINE_EXCEEDED];

/** Whether a lone member of this release answers a write before the write is on its disk. */
export function losesWritesAlone(version: string): boolean {
  const [major = NaN, minor = NaN, patch = NaN] = version.split('.').map((part) => parseInt(part));
  return major === 3 && (minor < 4 || (minor === 4 && patch < 21) || (minor === 5 && patch < 5));
}

/** Every release with the fault tells anyone its version. Some later ones tell only root. */
async function versionOf(rpc: Rpc): Promise<string | undefined> {
  try {
    return (await rpc.maintenance.status()).version;
  } catch (error) {
    if (error instanceof StatusError && !TRANSIENT.includes(error.code)) return undefined;
    throw error;
  }
}

async function hasSeveralMembers(rpc: Rpc): Promise<boolean> {
  const { members } = await rpc.cluster.memberList({});
  // etcd's gRPC proxy lists itself, without an id. Behind it, only a follower shows that there are more.
  if (members.some(({ ID }) => ID !== '0')) {
    return members.filter(({ isLearner }) => !isLearner).length > 1;
  }
  const samples = Array.from({ length: SAMPLES }, () => rpc.maintenance.status());
  return (await Promise.all(samples)).some(({ header, leader }) => header.member_id !== leader);
}

/** Rejects as `unsafe` where a crash of this etcd could give one token to two holders. */
export async function checkRelease(connection: Connection): Promise<void> {
  const rpc = new Rpc(connection, ANONYMOUS, FAILOVER_MS);
  const version = await versionOf(rpc);
  if (version === undefined || !losesWritesAlone(version) || (await hasSeveralMembers(rpc))) return;
  throw new StoreError(
    'unsafe',
    `${connection.host} is the only member to be seen of a cluster on etcd ${version}, which can ` +
      'lose a write in a crash and then give one token to two holders. Upgrade it to 3.4.21, ' +
      '3.5.5 or later, or run three members.',
  );
}
