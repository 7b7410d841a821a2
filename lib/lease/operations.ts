import { BACKGROUND, type Operation } from '../batch/operation';
import { unchanged } from '../store/compares';
import type { KeyValue } from '../store/store';

/** Deletes a key only as it was read, so however late it applies, it spares a later use of the key. */
export function deleteIfUnchanged(found: KeyValue): Operation {
  return {
    kind: 'delete',
    caller: BACKGROUND,
    when: [unchanged(found)],
    ops: () => [{ op: 'delete', key: found.key }],
    weight: 1,
    optimistic: false,
  };
}

/** Puts a key on another lease. It keeps its create revision, the token. */
export function moveIfUnchanged(found: KeyValue): Operation {
  return {
    kind: 'put',
    caller: BACKGROUND,
    when: [unchanged(found)],
    ops: (lease) => [{ op: 'put', key: found.key, value: found.value, lease }],
    weight: 1,
    optimistic: false,
  };
}
