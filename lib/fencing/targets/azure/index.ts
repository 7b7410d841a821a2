import { randomUUID } from 'node:crypto';
import { Readable } from 'node:stream';
import { buffer } from 'node:stream/consumers';
import type { BlobClient, BlockBlobClient, RestError } from '@azure/storage-blob';
import { quote } from '../../../errors';
import type { Draft, NextCommit, RequestFailure, RegisterState } from '../../cas/register';
import {
  checkClient,
  encodingFor,
  explainStatus,
  ObjectRegister,
  FENCE_KEY,
  startsAsGzip,
  type ObjectTarget,
} from '../../cas/objects';
import { parseFenceRecord, type FenceRecord } from '../../cas/fence-record';
import { getPropertiesAsStored } from './metadata';
import { propertiesOf, type BlobProperties } from './properties';

export type { ObjectTarget };

const CONFLICTS: readonly unknown[] = ['ConditionNotMet', 'BlobAlreadyExists', 'BlobNotFound'];

interface State extends RegisterState {
  /** Absent where the blob is. */
  readonly etag?: string;
  readonly properties?: BlobProperties;
}

/** The answer to a HEAD has no body, so its code is only among the details. */
function codeOf(error: unknown): string | undefined {
  const { code, details } = error as RestError;
  return code ?? (details as { errorCode?: string } | undefined)?.errorCode;
}

/** The errors of uploads that are known to have been sent only once. */
const sentOnce = new WeakSet<object>();

function unlessMissing(error: unknown): undefined {
  if (codeOf(error) !== 'BlobNotFound') throw error;
}

/** The options of a change. Each replaces the blob's properties, and so has to repeat them. */
function replacing({ etag, properties }: State, fence: FenceRecord, abortSignal: AbortSignal) {
  const others = Object.entries(properties?.metadata ?? {}).filter(
    ([key]) => key.toLowerCase() !== FENCE_KEY,
  );
  return {
    ...properties,
    metadata: { ...Object.fromEntries(others), [FENCE_KEY]: JSON.stringify(fence) },
    conditions: etag === undefined ? { ifNoneMatch: '*' } : { ifMatch: etag },
    abortSignal,
  };
}

/** `seen` with the content encoding that suits the new content. */
function forContent(seen: State, isGzip: boolean): State {
  const headers = seen.properties?.blobHTTPHeaders;
  const blobContentEncoding = encodingFor(headers?.blobContentEncoding, isGzip);
  const blobHTTPHeaders = { ...headers, blobContentEncoding };
  return { ...seen, properties: { ...seen.properties, blobHTTPHeaders } };
}

/**
 * Ids are random, since an older holder can still stage blocks. Azure wants all of a blob's ids to
 * be of one length, so these are as long as the SDK's.
 */
const newBlockId = () => Buffer.from(randomUUID().padEnd(48, '0')).toString('base64');

class AzureRegister extends ObjectRegister<State> {
  readonly where: string;
  protected readonly maxParts = 50_000;
  readonly #blob: BlockBlobClient;

  constructor(blob: BlockBlobClient) {
    super();
    this.where = `blob ${quote(`${blob.containerName}/${blob.name}`)}`;
    this.#blob = blob;
  }

  async load(abortSignal: AbortSignal): Promise<State> {
    const found = await getPropertiesAsStored(this.#blob, abortSignal).catch(unlessMissing);
    if (!found) return { fence: undefined };
    return {
      fence: parseFenceRecord(found.metadata?.[FENCE_KEY], this.where),
      etag: found.etag,
      properties: await propertiesOf(this.#blob, found, abortSignal),
    };
  }

  async raise(seen: State, fence: FenceRecord, signal: AbortSignal): Promise<State> {
    if (seen.etag === undefined) {
      return this.#upload(Buffer.alloc(0), seen, { ...fence, vacant: true }, signal);
    }
    const { metadata, conditions, encryptionScope } = replacing(seen, fence, signal);
    const options = { conditions, encryptionScope, abortSignal: signal };
    const { etag } = await this.#blob.setMetadata(metadata, options);
    return { ...seen, fence, etag };
  }

  protected draftWhole(bytes: Buffer): Draft<State> {
    const isGzip = startsAsGzip(bytes);
    return { commit: (seen, ...rest) => this.#upload(bytes, forContent(seen, isGzip), ...rest) };
  }

  /** Staged blocks cannot be deleted. Azure drops them at the blob's next write, or after a week. */
  protected async draftParts(
    parts: AsyncIterable<Buffer>,
    abortSignal: AbortSignal,
    next: NextCommit<State>,
    isGzip: boolean,
  ): Promise<Draft<State>> {
    const encryptionScope = next.seen.properties?.encryptionScope;
    const blocks: string[] = [];
    for await (const bytes of parts) {
      const id = newBlockId();
      await this.#blob.stageBlock(id, bytes, bytes.length, { encryptionScope, abortSignal });
      blocks.push(id);
    }
    return {
      commit: async (base, fence, signal) => {
        const seen = forContent(base, isGzip);
        const { etag } = await this.#blob.commitBlockList(blocks, replacing(seen, fence, signal));
        return { ...seen, fence, etag };
      },
    };
  }

  explain(error: unknown): RequestFailure {
    const { statusCode } = error as RestError;
    const conflict = CONFLICTS.includes(codeOf(error));
    // A 400 would have been the answer to an earlier copy too, so none was applied.
    const resent = statusCode !== 400 && !sentOnce.has(error as object);
    return explainStatus(statusCode, { conflict, resent });
  }

  protected async read(): Promise<Buffer | undefined> {
    const found = await this.#blob.download().catch(unlessMissing);
    if (!found?.readableStreamBody) return undefined;
    const bytes = await buffer(found.readableStreamBody);
    return parseFenceRecord(found.metadata?.[FENCE_KEY], this.where)?.vacant ? undefined : bytes;
  }

  async #upload(
    bytes: Buffer,
    seen: State,
    fence: FenceRecord,
    signal: AbortSignal,
  ): Promise<State> {
    // The SDK does not tell whether it has retried, but it asks for the body at each try.
    let tries = 0;
    const body = () => {
      tries++;
      return Readable.from([bytes]);
    };
    try {
      const { etag } = await this.#blob.upload(body, bytes.length, replacing(seen, fence, signal));
      return { ...seen, fence, etag };
    } catch (error) {
      // With checksums on, the SDK asks only once and resends a copy, so the count proves nothing.
      if (tries === 1 && (error as RestError).request?.body === body) sentOnce.add(error as object);
      throw error;
    }
  }
}

/**
 * A `BlobClient` or a `BlockBlobClient`, known by its shape: the SDK's CommonJS and ES module builds
 * declare classes that TypeScript tells apart.
 */
export interface AzureBlob {
  withSnapshot(snapshot: string): unknown;
}

/** Fences one block blob. The fence is kept in the blob's metadata. */
export function azureBlobTarget(blob: AzureBlob): ObjectTarget {
  const client = checkClient<BlobClient>(
    blob,
    'withSnapshot',
    'azureBlobTarget takes a BlobClient or a BlockBlobClient.',
  );
  return new AzureRegister(client.getBlockBlobClient()).toTarget();
}
