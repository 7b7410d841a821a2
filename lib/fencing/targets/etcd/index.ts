import { isUint8Array } from 'node:util/types';
import { checkNumber, checkOptions, checkText } from '../../../arguments';
import { quote } from '../../../errors';
import { contextOf, type LockClient } from '../../../locks/client';
import type { Delete, Put } from '../../../store/store';
import type { Target } from '../../target';
import { EtcdFence } from './fence';
import { pruneEtcd } from './prune';

/** With the fences of the most names that a lock can have, these fit etcd's default limits. */
const MAX_CHANGES = 96;
const MAX_BYTES = 1024 * 1024;

/** One change to one key. The client's prefix is not added to the key. */
export type EtcdChange =
  { readonly put: string; readonly value: string | Uint8Array } | { readonly delete: string };

/** Keys in the client's own etcd cluster. Each write is one transaction. */
export function etcdTarget(client: LockClient): Target<readonly EtcdChange[]> {
  const { keys, requester } = contextOf(client);
  const floorKey = keys.internal('fence-floor');
  return {
    async open({ names, token }, { signal }) {
      const fences = names.map((name) => keys.internal('fence', name));
      const fence = new EtcdFence(requester, { fences, floor: floorKey }, token);
      await fence.raise(signal);
      return async (changes, call) => fence.write(toOps(changes, keys.prefix), call.signal);
    },
    prune(floor, call) {
      const key = keys.internal('fence');
      // Every fence starts with `key`, which ends in a slash. "0" is the character after that.
      const fences = { key, end: `${key.slice(0, -1)}0` };
      return pruneEtcd(requester, { fences, floor: floorKey }, floor, call);
    },
  };
}

function toOps(changes: unknown, prefix: string): (Put | Delete)[] {
  if (!Array.isArray(changes)) {
    throw new TypeError('A write to etcd takes an array of { put, value } and { delete }.');
  }
  checkNumber('The number of changes in a write', changes.length, { min: 0, max: MAX_CHANGES });
  const ops = Array.from(changes, toOp);
  const changed = new Set<string>();
  let bytes = 0;
  for (const op of ops) {
    if (op.key.startsWith(prefix)) {
      throw new RangeError(
        `The key ${quote(op.key)} is under the client's prefix ${quote(prefix)}, where the locks ` +
          'and their fences are. Keep data outside it.',
      );
    }
    if (changed.has(op.key)) {
      throw new RangeError(`A write may change a key only once, but repeats ${quote(op.key)}.`);
    }
    changed.add(op.key);
    bytes += Buffer.byteLength(op.key) + (op.op === 'put' ? Buffer.byteLength(op.value) : 0);
  }
  checkNumber('The bytes of keys and values in a write', bytes, { min: 0, max: MAX_BYTES });
  return ops;
}

function toOp(change: unknown): Put | Delete {
  const given = (change ?? {}) as Partial<Record<'put' | 'value' | 'delete', unknown>>;
  if (given.delete !== undefined) {
    checkOptions('a delete', change, ['delete']);
    return { op: 'delete', key: checkText('The key of a delete', given.delete, MAX_BYTES) };
  }
  checkOptions('a put', change, ['put', 'value']);
  const key = checkText('The key of a put', given.put, MAX_BYTES);
  if (typeof given.value !== 'string' && !isUint8Array(given.value)) {
    throw new TypeError(`The value for ${quote(key)} must be a string or a Uint8Array.`);
  }
  return { op: 'put', key, value: given.value };
}
