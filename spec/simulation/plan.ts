import fc from 'fast-check';

export const PROCESSES = 3;

const among = fc.constantFrom;
const process = fc.nat(PROCESSES - 1);
/** Times bunch together, since most races need two things within one round trip. */
const moment = fc
  .tuple(among(0, 0, 0, 300, 1000, 2000, 3500, 6000), fc.nat(24))
  .map(([base, offset]) => base + offset);

/** What a holder does: `steps` times, it sleeps, and then perhaps reports progress and writes. */
const work = fc.record({
  steps: fc.nat(3),
  stepMs: among(2, 2, 30, 30, 400, 1500, 7000),
  progress: among('progress', 'progress', 'waitFor', 'none'),
  /** With a plain `token`, only the target can refuse a write. */
  writes: among('no', 'no', 'hold', 'token'),
  heedsSignal: fc.boolean(),
  throws: among(false, false, false, true),
});

/** `copies` callers start together, and each makes the call `rounds` times. */
const call = fc.record({
  form: among(
    ...(['withLock', 'withLock', 'withLock', 'acquire', 'try', 'reentrant', 'once'] as const),
    ...(['withPermit', 'tryPermit', 'election', 'observe', 'partitions', 'schedule'] as const),
  ),
  process,
  at: moment,
  names: among<string[]>(['a'], ['a'], ['a'], ['b'], ['a', 'b'], ['b', 'c'], ['c', 'a', 'b']),
  mode: among('exclusive', 'exclusive', 'shared'),
  copies: among(1, 1, 1, 1, 2, 3),
  rounds: among(1, 1, 2, 3),
  /** Its entries then take a lease of their own. */
  otherTtl: among(false, false, false, true),
  stallTimeoutMs: among(undefined, undefined, 1000, Infinity),
  timeoutMs: among(undefined, undefined, undefined, undefined, 0, 8, 500, 4000),
  abortAfterMs: among(undefined, undefined, undefined, undefined, undefined, 0, 4, 9, 35, 1500),
  work,
});

const fault = fc.record({
  kind: among(
    ...(['storm', 'storm', 'partition', 'refusal', 'deposed', 'outage'] as const),
    ...(['pause', 'crash', 'close', 'revoke', 'delete', 'forceRelease', 'noSpace'] as const),
    ...(['election', 'wokenLeader', 'suspend', 'deleteUnheard'] as const),
  ),
  process,
  at: moment,
  ms: among(0, 20, 600, 1900, 4000, 12_000),
  /** In a storm, the share of messages that go wrong. */
  rate: among(0.1, 0.3, 0.6),
});

/** One schedule. `seed` decides the rest: each latency, and the fate of each message in a storm. */
export const plans = fc.record({
  seed: fc.noShrink(fc.integer()),
  ttlMs: among(2000, 1000, 3000, 10_000),
  unavailableTimeoutMs: among(15_000, 3000),
  permits: among(2, 1, 3),
  maxTxnOps: among(128, 128, 8),
  /** The share of every process's messages that go wrong, outside any storm. */
  noise: among(0, 0.03, 0.1, 0.1, 0.2, 0.3),
  /** After this the network heals, so that every schedule can end. */
  noisyMs: among(2500, 7000, 20_000),
  /** Most calls take this form, so that its callers meet each other. */
  focus: among(
    undefined,
    undefined,
    'withLock',
    'withPermit',
    'election',
    'partitions',
    'once',
    'schedule',
    'reentrant',
  ),
  /** A long hold keeps the first call's lease alive, with whatever is left on it. */
  anchor: among(false, false, false, false, true),
  /** Gives the first call more callers than fit one queue, or more names than fit one transaction. */
  crowd: fc.nat(99).map((n) => (n === 99 ? 'many names' : n > 96 ? 'one name' : undefined)),
  calls: fc.array(call, { minLength: 1, maxLength: 8 }),
  faults: fc.array(fault, { maxLength: 6 }),
});

type Value<A> = A extends fc.Arbitrary<infer T> ? T : never;
export type Plan = Value<typeof plans>;
export type CallPlan = Value<typeof call>;
export type FaultPlan = Value<typeof fault>;

const ANCHOR = {
  form: 'withLock',
  at: 0,
  names: ['z'],
  rounds: 1,
  stallTimeoutMs: undefined,
  timeoutMs: undefined,
  abortAfterMs: undefined,
  work: {
    steps: 8,
    stepMs: 1500,
    progress: 'progress',
    writes: 'no',
    heedsSignal: true,
    throws: false,
  },
} satisfies Partial<CallPlan>;

/** The plan's calls, each as often as it has callers. */
export function callersOf({ calls, focus, anchor, crowd }: Plan): CallPlan[] {
  const callers = calls.flatMap((given, index): CallPlan[] => {
    const call = focus && index % 4 < 3 ? { ...given, form: focus } : given;
    if (index > 0 || !crowd) return Array(call.copies).fill(call);
    if (crowd === 'one name') return Array(20).fill(call);
    return Array.from({ length: 35 }, (_, n) => ({ ...call, names: [`x${n}`, `y${n}`] }));
  });
  return anchor ? [...callers, { ...calls[0]!, ...ANCHOR }] : callers;
}
