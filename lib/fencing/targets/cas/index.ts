import { checkType } from '../../../arguments';
import type { RegisterState } from '../../cas/register';
import { fenceRegister } from '../../cas/loop';
import { parseFenceRecord, type FenceRecord } from '../../cas/fence-record';
import { TargetRefusedError } from '../../errors';
import type { Target } from '../../target';

/** What a {@link CasStore} keeps, and replaces as a whole. */
export interface CasRecord<Value> {
  /** `undefined` where the target has been opened but not yet written. */
  value: Value | undefined;
  /** ASCII text of at most 3 kB, which differs at every write. Store it as it is. */
  fence: string;
}

/** A record as it was read, and the version that a write must match to replace it. */
export interface CasVersion<Value, Version> {
  value: Value | undefined;
  /** Absent from a value that has not been fenced yet. */
  fence?: string | null;
  version: Version;
}

/** One record in any store that has compare-and-set. */
export interface CasStore<Value, Version> {
  /** The latest record, never a cached or lagging copy, or nothing where there is none. */
  read(signal?: AbortSignal): Promise<CasVersion<Value, Version> | null | undefined>;
  /**
   * In one atomic step, stores `record` if the version is still `expected` (`undefined`: if there
   * is no record). Resolves to `false` if it is not, and otherwise to `true` or, saving the next
   * write a read, to the new version. A version must never come round again.
   */
  write(
    record: CasRecord<Value>,
    expected: Version | undefined,
    signal: AbortSignal,
  ): Promise<boolean | { version: Version }>;
}

/** The target that {@link casTarget} makes. */
export interface CasTarget<Value> extends Target<Value> {
  /** The current value, or `undefined` where there is none. */
  read(): Promise<Value | undefined>;
}

interface State<Value, Version> extends RegisterState {
  readonly value?: Value;
  readonly version?: Version;
}

const WHERE = "casTarget's record";

class Conflict extends TargetRefusedError {
  constructor() {
    super("casTarget's write() keeps refusing the version that its read() gives.");
  }
}

/** Fences one value in any store that has compare-and-set. */
export function casTarget<Value, Version>(store: CasStore<Value, Version>): CasTarget<Value> {
  const given = store as Partial<Record<'read' | 'write', unknown>> | null | undefined;
  checkType("casTarget's read", given?.read, 'function');
  checkType("casTarget's write", given?.write, 'function');

  async function load(signal?: AbortSignal): Promise<State<Value, Version>> {
    const found = await store.read(signal);
    if (found === undefined || found === null) return { fence: undefined };
    const { value, fence, version } = found;
    if (version === undefined) {
      throw new TypeError("casTarget's read() must resolve to { value, fence, version }.");
    }
    return { fence: parseFenceRecord(fence || undefined, WHERE), value, version };
  }

  async function swap(
    seen: State<Value, Version>,
    fence: FenceRecord,
    value: Value | undefined,
    signal: AbortSignal,
  ): Promise<State<Value, Version> | undefined> {
    const answer = await store.write({ value, fence: JSON.stringify(fence) }, seen.version, signal);
    if (answer === false) throw new Conflict();
    if (answer === true) return undefined;
    const version = (answer as { version?: Version } | null | undefined)?.version;
    if (version === undefined) {
      throw new TypeError("casTarget's write() must resolve to true, false or { version }.");
    }
    return { fence, value, version };
  }

  const target = fenceRegister<Value, State<Value, Version>>({
    where: WHERE,
    load,
    raise: (seen, fence, signal) => swap(seen, fence, seen.value, signal),
    prepare: (value) =>
      Promise.resolve({ commit: (seen, fence, signal) => swap(seen, fence, value, signal) }),
    // Even a conflict is in doubt: the store's driver may have met its own first try.
    explain: (error) => ({ indeterminate: true, transient: error instanceof Conflict }),
  });
  return { ...target, read: async () => (await load()).value };
}
