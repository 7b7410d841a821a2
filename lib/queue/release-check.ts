import type { Batcher } from '../batch/batcher';
import type { OperationCaller } from '../batch/operation';
import type { Receipt } from '../batch/receipts';
import type { Read } from '../store/store';

/**
 * After a release that was not answered: whether the entry lasted until that release. It did if it is
 * still there, or if the release wrote its receipt. Resolves to undefined where etcd does not say.
 */
export async function lastedUntilRelease(
  batcher: Batcher,
  { keys, token }: { readonly keys: readonly string[]; readonly token: number },
  receipt: Receipt | undefined,
  caller: OperationCaller,
): Promise<boolean | undefined> {
  const reads = [...keys, ...(receipt ? [receipt.key] : [])].map((key): Read => ({
    op: 'read',
    key,
  }));
  const snapshot = await batcher.read(reads, caller).catch(() => undefined);
  if (!snapshot) return undefined;
  const found = snapshot.found.map(([stored]) => stored);
  if (receipt && found.pop()?.value === receipt.value) return true;
  return found.every((stored) => stored?.createRevision === token);
}
