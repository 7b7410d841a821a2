import { checkNumber, checkOptions } from '../arguments';
import type { LockName } from '../errors';
import type { Hold } from '../locks/hold';
import { exclusiveControlOf } from './token-holder';

/** The options of {@link fencedTimestamps}. */
export interface TimestampOptions {
  /**
   * How many low bits count the hold's writes: 24 unless given. It is part of the stored data, so
   * it must be the same for every holder of the lock, always.
   */
  counterBits?: number | undefined;
}

/** A write timestamp is a signed 64-bit number. */
const BITS = 63;

/**
 * One count for each hold, so that a second source does not start again below the first. Every copy
 * of this package in a process shares it.
 */
function counts(): WeakMap<object, number> {
  const shared = globalThis as Record<symbol, WeakMap<object, number> | undefined>;
  return (shared[Symbol.for('etcd-fenced-lock.timestamps')] ??= new WeakMap());
}

/**
 * Write timestamps for a last-write-wins store such as Cassandra. Each call of the result gives a
 * higher one than the last, and than any of an older holder: the token is in the high bits. That
 * orders writes but refuses none. The call throws `LockLostError` once the hold has ended.
 */
export function fencedTimestamps(
  hold: Hold<LockName>,
  options: TimestampOptions = {},
): () => bigint {
  const control = exclusiveControlOf(hold);
  if (!control) {
    throw new TypeError(
      'hold must be a Hold. Two processes that counted under one token would repeat timestamps, ' +
        'so send the other process timestamps, not the token.',
    );
  }
  checkOptions('fencedTimestamps', options, ['counterBits']);
  const { counterBits = 24 } = options;
  checkNumber('counterBits', counterBits, { min: 1, max: BITS - 1, integer: true });
  if (control.token >= 2 ** (BITS - counterBits)) {
    throw new RangeError(
      `Token ${control.token} does not fit a ${BITS}-bit timestamp beside ${counterBits} counterBits.`,
    );
  }
  const issued = counts();
  const first = BigInt(control.token) << BigInt(counterBits);

  return () => {
    control.throwIfLost();
    const count = issued.get(control) ?? 0;
    if (count >= 2 ** counterBits) {
      throw new RangeError(
        `This hold has used all its ${count} timestamps. Release the lock and take it again.`,
      );
    }
    issued.set(control, count + 1);
    return first + BigInt(count);
  };
}
