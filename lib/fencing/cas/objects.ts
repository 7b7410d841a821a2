import type { Content } from '../content';
import type { Target } from '../target';
import type { Cell, Draft, Failure, Plan, Seen, Writing } from './cell';
import { fenceCell } from './loop';
import { partsOf, type Part } from './parts';
import type { Stamp } from './stamp';

/** A target that is one object in an object store. */
export interface ObjectTarget extends Target<Content> {
  /** The current content, or `undefined` before the first write. */
  read(): Promise<Buffer | undefined>;
}

/** The key of the stamp in an object's metadata, or in a manifest. */
export const STAMP_KEY = 'fencedlock';

/** Tidying up follows a loss too, so it has a time limit of its own in place of the call's signal. */
export const tidyingSignal = (): AbortSignal => AbortSignal.timeout(5000);

/** What the object stores have in common: short content is one request, and the rest goes in parts. */
export abstract class ObjectCell<State extends Seen> implements Cell<Content, State> {
  abstract readonly where: string;
  protected abstract readonly maxParts: number;

  abstract load(signal: AbortSignal): Promise<State>;
  abstract raise(seen: State, stamp: Stamp, signal: AbortSignal): Promise<State>;
  abstract explain(error: unknown): Failure;
  protected abstract read(): Promise<Buffer | undefined>;
  protected abstract draftWhole(
    bytes: Buffer,
    writing: Writing<State>,
  ): Draft<State> | Promise<Draft<State>>;
  /** Uploads the parts, each before it asks for the next. Where it fails it leaves nothing. */
  protected abstract draftParts(
    parts: AsyncIterable<Buffer>,
    signal: AbortSignal,
    plan: Plan<State>,
  ): Promise<Draft<State>>;

  async prepare(content: Content, writing: Writing<State>): Promise<Draft<State>> {
    const parts = partsOf(content, writing, this.maxParts);
    try {
      const first = (await parts.next()).value as Part;
      if (first.last) return await this.draftWhole(first.bytes, writing);
      // One read, so that a fenced writer does not upload it all in vain.
      const plan = await writing.refresh();
      return await this.draftParts(bytesOf(first, parts), writing.signal, plan);
    } finally {
      await parts.return();
    }
  }

  /** Holds the client only in closures, so that logging a target shows no credentials. */
  toTarget(): ObjectTarget {
    return { ...fenceCell(this), takesStreams: true, read: () => this.read() };
  }
}

async function* bytesOf(first: Part, rest: AsyncIterable<Part>): AsyncGenerator<Buffer> {
  yield first.bytes;
  for await (const { bytes } of rest) yield bytes;
}

/** Refuses a `client` that lacks the method by which its kind is known. */
export function checkClient<Client>(
  client: unknown,
  method: keyof Client,
  message: string,
): Client {
  if (typeof (client as Client | null | undefined)?.[method] !== 'function') {
    throw new TypeError(message);
  }
  return client as Client;
}

/**
 * Explains an HTTP status, or the lack of an answer. `conflict` says that the answer means "read
 * again", and `resent` that the SDK may have sent the request before, and so be meeting its own write.
 */
export function explainStatus(
  status: number | undefined,
  { conflict, resent }: { conflict: boolean; resent: boolean },
): Failure {
  const unanswered = status === undefined || status < 400 || status === 408 || status >= 500;
  return { inDoubt: unanswered || resent, transient: unanswered || conflict || status === 429 };
}
