import type {
  BlobGetPropertiesResponse,
  BlobHTTPHeaders,
  BlockBlobClient,
  RestError,
} from '@azure/storage-blob';

/** What an upload drops from a blob unless it repeats it. */
export interface BlobProperties {
  readonly metadata?: Record<string, string>;
  readonly blobHTTPHeaders?: BlobHTTPHeaders;
  readonly tags?: Record<string, string>;
  readonly tier?: string;
  readonly encryptionScope?: string;
}

/** Tags take a permission of their own. A caller without it can neither read nor set them. */
async function tagsOf(blob: BlockBlobClient, abortSignal: AbortSignal) {
  try {
    return (await blob.getTags({ abortSignal })).tags;
  } catch (error) {
    if ([403, 404].includes((error as RestError).statusCode ?? 0)) return undefined;
    throw error;
  }
}

/** Takes one more request for a blob with tags. */
export async function propertiesOf(
  blob: BlockBlobClient,
  found: BlobGetPropertiesResponse,
  signal: AbortSignal,
): Promise<BlobProperties> {
  return {
    metadata: found.metadata,
    tags: found.tagCount ? await tagsOf(blob, signal) : undefined,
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
