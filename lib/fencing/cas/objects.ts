import type { Content } from '../content';
import type { Target } from '../target';
import type {
  Register,
  Draft,
  RequestFailure,
  NextCommit,
  RegisterState,
  WriteContext,
} from './register';
import { fenceRegister } from './loop';
import { partsOf, type UploadPart } from './parts';
import type { FenceRecord } from './fence-record';

/** A target that is one object in an object store. */
export interface ObjectTarget extends Target<Content> {
  /** The current content, or `undefined` before the first write. */
  read(): Promise<Buffer | undefined>;
}

/** The key of the fence record in an object's metadata, or in a manifest. */
export const FENCE_KEY = 'fencedlock';

/** Clean-up also runs after the call's signal has aborted, so it has a time limit of its own. */
export const tidyingSignal = (): AbortSignal => AbortSignal.timeout(5000);

/** What the object stores have in common: short content is one request, and the rest goes in parts. */
export abstract class ObjectRegister<State extends RegisterState> implements Register<
  Content,
  State
> {
  abstract readonly where: string;
  protected abstract readonly maxParts: number;

  abstract load(signal: AbortSignal): Promise<State>;
  abstract raise(seen: State, fence: FenceRecord, signal: AbortSignal): Promise<State | undefined>;
  abstract explain(error: unknown): RequestFailure;
  protected abstract read(): Promise<Buffer | undefined>;
  protected abstract draftWhole(
    bytes: Buffer,
    context: WriteContext<State>,
  ): Draft<State> | Promise<Draft<State>>;
  /** Uploads the parts, each before it asks for the next. Where it fails it leaves nothing. */
  protected abstract draftParts(
    parts: AsyncIterable<Buffer>,
    signal: AbortSignal,
    next: NextCommit<State>,
    isGzip: boolean,
  ): Promise<Draft<State>>;

  async prepare(content: Content, context: WriteContext<State>): Promise<Draft<State>> {
    const parts = partsOf(content, context, this.maxParts);
    try {
      const first = (await parts.next()).value as UploadPart;
      if (first.last) return await this.draftWhole(first.bytes, context);
      // One read, so that a fenced writer does not upload it all in vain.
      const next = await context.refresh();
      return await this.draftParts(
        bytesOf(first, parts),
        context.signal,
        next,
        startsAsGzip(first.bytes),
      );
    } finally {
      await parts.return();
    }
  }

  /** Holds the client only in closures, so that logging a target shows no credentials. */
  toTarget(): ObjectTarget {
    return { ...fenceRegister(this), takesStreams: true, read: () => this.read() };
  }
}

async function* bytesOf(
  first: UploadPart,
  rest: AsyncIterable<UploadPart>,
): AsyncGenerator<Buffer> {
  yield first.bytes;
  for await (const { bytes } of rest) yield bytes;
}

/** Whether content that starts with `bytes` is in the gzip format. */
export const startsAsGzip = (bytes: Buffer): boolean => bytes[0] === 0x1f && bytes[1] === 0x8b;

/** The content encoding to keep. `gzip` is dropped for other content, which no reader could unzip. */
export function encodingFor(encoding: string | undefined, isGzip: boolean): string | undefined {
  return encoding?.toLowerCase() === 'gzip' && !isGzip ? undefined : encoding;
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
): RequestFailure {
  const unanswered = status === undefined || status < 400 || status === 408 || status >= 500;
  return {
    indeterminate: unanswered || resent,
    transient: unanswered || conflict || status === 429,
  };
}
