import type { IncomingMessage } from 'node:http';
import { buffer } from 'node:stream/consumers';
import type {
  BlobGetPropertiesResponse,
  BlobHTTPHeaders,
  BlockBlobClient,
  RestError,
} from '@azure/storage-blob';
import { FENCE_KEY } from '../../cas/objects';

/** What an upload drops from a blob unless it repeats it. */
export interface BlobProperties {
  readonly metadata?: Record<string, string>;
  readonly blobHTTPHeaders?: BlobHTTPHeaders;
  readonly tags?: Record<string, string>;
  readonly tier?: string;
  readonly encryptionScope?: string;
}

const METADATA_HEADER = /^x-ms-meta-(.+)/i;

/** A `catch` handler that turns the errors with these HTTP statuses into undefined. */
function unlessStatus(...statuses: number[]): (error: unknown) => undefined {
  return (error) => {
    if (!statuses.includes((error as RestError).statusCode ?? 0)) throw error;
  };
}

/**
 * Node.js gives header names in lower case, so the SDK gives metadata keys so too. Only the stream
 * of a download has the headers as they were sent.
 */
async function metadataAsStored(
  blob: BlockBlobClient,
  { metadata = {}, contentLength }: BlobGetPropertiesResponse,
  abortSignal: AbortSignal,
): Promise<Record<string, string>> {
  if (Object.keys(metadata).every((key) => key === FENCE_KEY)) return metadata;
  const firstByte = await blob
    .download(0, contentLength ? 1 : undefined, { abortSignal })
    // It has been deleted or emptied since, so any change that is built on this read will fail.
    .catch(unlessStatus(404, 416));
  if (!firstByte?.readableStreamBody) return metadata;
  await buffer(firstByte.readableStreamBody);
  const raw = firstByte._response as { readableStreamBody?: Partial<IncomingMessage> };
  const names = (raw.readableStreamBody?.rawHeaders ?? []).filter((_, index) => index % 2 === 0);
  const stored = names.flatMap((name) => METADATA_HEADER.exec(name)?.[1] ?? []);
  const asStored = (key: string) => stored.find((each) => each.toLowerCase() === key) ?? key;
  return Object.fromEntries(Object.entries(metadata).map(([key, value]) => [asStored(key), value]));
}

/** Tags take a permission of their own. A caller without it can neither read nor set them. */
async function tagsOf(blob: BlockBlobClient, abortSignal: AbortSignal) {
  return (await blob.getTags({ abortSignal }).catch(unlessStatus(403, 404)))?.tags;
}

/** Takes one more request for a blob with metadata of its own, and one for a blob with tags. */
export async function propertiesOf(
  blob: BlockBlobClient,
  found: BlobGetPropertiesResponse,
  signal: AbortSignal,
): Promise<BlobProperties> {
  const [metadata, tags] = await Promise.all([
    metadataAsStored(blob, found, signal),
    found.tagCount ? tagsOf(blob, signal) : undefined,
  ]);
  return {
    metadata,
    tags,
    blobHTTPHeaders: {
      blobCacheControl: found.cacheControl,
      blobContentDisposition: found.contentDisposition,
      blobContentEncoding: found.contentEncoding,
      blobContentLanguage: found.contentLanguage,
      blobContentType: found.contentType,
    },
    // A blob that follows its account's tier goes on doing so.
    tier: found.accessTierInferred ? undefined : found.accessTier,
    encryptionScope: found.encryptionScope,
  };
}
