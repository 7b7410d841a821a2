import type { Requester } from '../requests/requester';
import type { LeaseId } from '../store/store';

/** Keeps trying until etcd answers or the client closes. A lease that is not revoked lapses. */
export async function revoke(
  requester: Requester,
  leases: readonly LeaseId[],
  failoverMs: number,
): Promise<void> {
  const always = () => true;
  await Promise.allSettled(
    leases.map((lease) => requester.retryWhile((store) => store.revoke(lease, failoverMs), always)),
  );
}
