import type { KeyValue } from '../store/store';

/** What an entry asks of its queue. */
export type Claim =
  | { readonly mode: 'exclusive' }
  | { readonly mode: 'shared' }
  | { readonly mode: 'semaphore'; readonly permits: number };

export const EXCLUSIVE: Claim = { mode: 'exclusive' };
export const SHARED: Claim = { mode: 'shared' };

/** What an entry's value says. */
export interface Label {
  readonly holder: string;
  readonly claim: Claim;
  /** By the wall clock of its owner, in milliseconds since 1970. */
  readonly queuedAt: number | undefined;
  /** What a candidate in an election announces. */
  readonly value?: string | undefined;
  /** The TTL of its lease, only where the entry is detached. */
  readonly seconds?: number | undefined;
}

/** Callers that join in one millisecond mostly have the same label. */
let last: { readonly label: Label; readonly json: string } | undefined;

function same(a: Label, b: Label): boolean {
  return (
    a.queuedAt === b.queuedAt &&
    a.holder === b.holder &&
    a.claim === b.claim &&
    a.value === b.value &&
    a.seconds === b.seconds
  );
}

export function encodeLabel(label: Label): string {
  if (last && same(label, last.label)) return last.json;
  const { holder, claim, queuedAt, value, seconds } = label;
  const permits = claim.mode === 'semaphore' ? claim.permits : undefined;
  const json = JSON.stringify({ holder, mode: claim.mode, permits, queuedAt, value, seconds });
  last = { label, json };
  return json;
}

function fieldsOf(json: string): Partial<Record<string, unknown>> {
  try {
    return Object(JSON.parse(json)) as Record<string, unknown>;
  } catch {
    return {};
  }
}

/** An entry that cannot be read, such as one made by `etcdctl lock`, is exclusive. */
export function labelOf(row: KeyValue): Label {
  const { holder, mode, permits, queuedAt, value, seconds } = fieldsOf(row.value);
  let claim = mode === 'shared' ? SHARED : EXCLUSIVE;
  if (mode === 'semaphore' && typeof permits === 'number') claim = { mode, permits };
  return {
    holder: typeof holder === 'string' ? holder : `lease ${BigInt(row.lease).toString(16)}`,
    claim,
    queuedAt: typeof queuedAt === 'number' ? queuedAt : undefined,
    value: typeof value === 'string' ? value : undefined,
    seconds: typeof seconds === 'number' ? seconds : undefined,
  };
}
