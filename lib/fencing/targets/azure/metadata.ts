import { subscribe, unsubscribe } from 'node:diagnostics_channel';
import type { IncomingMessage } from 'node:http';
import type { BlobGetPropertiesResponse, BlockBlobClient } from '@azure/storage-blob';
import { FENCE_KEY } from '../../cas/objects';

/** Node.js publishes each HTTP response here, once its headers have arrived. */
const RESPONSES = 'http.client.response.finish';
const METADATA_HEADER = /^x-ms-meta-(.+)/i;

function metadataKeysOf({ rawHeaders }: IncomingMessage): string[] {
  const names = rawHeaders.filter((_, index) => index % 2 === 0);
  return names.flatMap((name) => METADATA_HEADER.exec(name)?.[1] ?? []);
}

/**
 * A blob's properties, with the keys of its metadata in the case that they are stored in. The SDK
 * gives them in lower case, so they are taken from the response that has the same request id.
 */
export async function getPropertiesAsStored(
  blob: BlockBlobClient,
  abortSignal: AbortSignal,
): Promise<BlobGetPropertiesResponse> {
  const keysByRequest = new Map<unknown, string[]>();
  const onResponse = (message: unknown) => {
    const { response } = message as { response: IncomingMessage };
    keysByRequest.set(response.headers['x-ms-request-id'], metadataKeysOf(response));
  };
  subscribe(RESPONSES, onResponse);
  const found = await blob
    .getProperties({ abortSignal })
    .finally(() => unsubscribe(RESPONSES, onResponse));

  const stored = keysByRequest.get(found.requestId) ?? [];
  const asStored = (key: string) =>
    key === FENCE_KEY ? key : (stored.find((each) => each.toLowerCase() === key) ?? key);
  const entries = Object.entries(found.metadata ?? {});
  const metadata = Object.fromEntries(entries.map(([key, value]) => [asStored(key), value]));
  return { ...found, metadata };
}
